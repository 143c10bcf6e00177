"""The tests that a sanitizer skips, and why. `.ci/sanitize` loads this as a pytest plugin."""

import pytest

ASAN, TSAN, BOTH = {"asan"}, {"tsan"}, {"asan", "tsan"}

# Which sanitizers, the reason, and then files, tests or single cases, from tests/.
SKIPPED = [
    (
        TSAN,
        "TSan's calloc touches every page",
        "native/test_resident.py::test_pages_that_were_only_read_are_not_live",
        "native/test_resident.py::test_a_large_block_counts_as_it_is_filled_and_keeps_its_line",
        "native/test_resident.py::test_a_child_keeps_what_it_inherits_and_adds_its_own",
        "native/test_resident.py::test_under_a_filter_that_kills_for_mincore",
    ),
    (
        TSAN,
        "TSan's calloc touches every page, and TSan objects to a walk in the process that reads the state "
        "of a thread which is just starting",
        "snapshot/test_sandboxes.py::test_a_filter_that_comes_after_the_start_costs_nothing",
    ),
    (
        BOTH,
        "a sanitizer can't follow jumps on another stack, so its build walks on the caller's",
        "snapshot/test_extensions.py::test_a_walk_in_the_process_needs_none_of_its_threads_stack",
    ),
    (
        BOTH,
        "it preloads another malloc in place of the sanitizer's",
        "native/test_malloc.py::test_under_a_preloaded_jemalloc",
        "native/test_spaces.py::test_under_a_preloaded_jemalloc",
    ),
    (
        BOTH,
        "it takes libc's malloc for the process's, and frees the blocks of each with the other",
        "native/test_malloc.py::test_ctypes_also_with_functions_from_before_the_start",
    ),
    (
        BOTH,
        "it needs a freed block's address again at once, and the sanitizer's malloc holds that back",
        "sampler/test_storing_lines.py::test_a_table_that_went_to_libcs_free_is_not_read_past_its_end",
    ),
    (
        BOTH,
        "it measures glibc's heaps, which the sanitizer's malloc does not use",
        "native/test_owners.py",
        "native/test_spaces.py::test_each_kind_of_memory_has_its_place",
        "native/test_spaces.py::test_fragmentation_is_named",
    ),
    (
        BOTH,
        "it needs little native memory, and the sanitizer's own is tens of MiB",
        "native/test_spaces.py::test_the_rounding_of_small_objects_is_not_called_native",
        "native/test_spaces.py::test_providers_come_and_go",
    ),
    (
        BOTH,
        "the sanitizer's own memory all but fills its fixed limit; test_guard_at_any_size.py stands in",
        "oom/test_guard.py::test_one_climb_leaves_one_dump_before_the_limit",
        "oom/test_guard.py::test_growth_that_passes_no_hook_is_seen_while_the_main_thread_sleeps",
        "oom/test_guard.py::test_untouched_requests_leave_the_real_death_its_dump",
        "oom/test_guard.py::test_raise_gives_a_memory_error_after_the_dump",
        "oom/test_guard.py::test_exit_ends_the_program_and_the_next_start_tells_plugins_once",
        "oom/test_guard.py::test_a_folder_that_cannot_be_written_costs_only_the_dump",
    ),
    (
        BOTH,
        "with terabytes of shadow memory, an rlimit just above the address space is as good as reached",
        "oom/test_guard.py::test_a_caught_memory_error_in_a_thread_is_dumped_once",
        "oom/test_address_space.py",
    ),
    (
        BOTH,
        "the sanitizer wraps dlopen, so the search path is the sanitizer's and not the caller's",
        "native/test_loader.py::test_dlopen_keeps_the_callers_search_path",
    ),
    (
        TSAN,
        "TSan puts off a signal until one of its own wrappers runs, where a fork is not safe",
        "native/test_resident.py::test_a_signal_handler_may_fork_in_the_middle_of_a_search",
    ),
    (
        TSAN,
        "the search for new pages outruns its share of the time, and then a line's pages are found late",
        "native/test_resident.py::test_pages_go_to_the_line_that_touched_them_until_they_are_given_back",
        "native/test_resident.py::test_pages_that_come_back_go_to_their_new_line",
        "native/test_resident.py::test_lines_that_take_an_allocators_pages_in_turn_are_one_suspect",
    ),
    (
        TSAN,
        "TSan's dlopen waits for the loader's lock, which the test holds",
        "native/test_loader.py::test_the_loaders_lock_is_not_waited_for_here_or_in_a_child",
    ),
    (
        ASAN,
        "it forks while a thread is in malloc, and now and then the child inherits a lock of ASan's, taken",
        "native/test_fork_handlers.py::test_a_handler_may_wait_for_a_thread_that_allocates[busy]",
        "native/test_loader.py::test_beside_loading_forking_and_restarting[forking]",
        "sampler/test_sampling.py::test_threads_allocate_while_others_fork_start_and_stop",
    ),
    (
        TSAN,
        "TSan takes two libraries that are loaded at one address in turn for one, and can't fork in dlopen",
        "native/test_loader.py::test_beside_loading_forking_and_restarting",
    ),
    (
        TSAN,
        "TSan holds a timer's signal back until the next call into libc, and the endless loop makes none",
        "snapshot/test_extensions.py::test_a_traversal_that_hangs_is_given_up_once_for_its_type",
    ),
    (
        TSAN,
        "its changes of the limit take so long under TSan that the guard may write a second dump meanwhile",
        "oom/test_cgroup_dumps.py::test_a_limit_that_keeps_moving_does_not_dump_each_time",
    ),
    (
        TSAN,
        "it starts many short processes that only read files, where TSan is slow and has nothing to find",
        "oom/test_doctor.py",
        "oom/test_limits.py",
        "oom/test_output.py",
    ),
    (
        BOTH,
        "it waits until the run's time pays for a fork, which a sanitizer's memory makes dear",
        "snapshot/test_peak.py::test_a_run_keeps_a_leak_of_one_in_a_hundred_that_is_freed_with_main",
        "snapshot/test_peak.py::test_both_an_early_spike_and_what_then_grew_until_shutdown_are_kept",
        "snapshot/test_peak.py::test_no_peak_dump_is_left_of_what_the_exit_dump_has",
    ),
    (
        BOTH,
        "it goes by the RSS or by page faults, and much of those are the sanitizer's own",
        "sampler/test_peak.py::test_a_peak_inside_one_call_is_kept_with_all_that_was_live_then[True]",
        "snapshot/test_peak.py::test_asked_for_one_dump_is_kept_from_the_peak[False]",
        "snapshot/test_peak.py::test_the_faults_after_a_fork_are_charged",
        "snapshot/test_peak.py::test_none_is_taken_in_a_short_run_nor_in_small_workers_nor_unless_asked",
    ),
    (
        TSAN,
        "it computes at length in one thread, where TSan is slow and has nothing to find",
        "graph/test_dominators.py",
        "graph/test_kernels.py",
        "sampler/test_estimates.py",
        "sampler/test_sampling.py::test_tracemalloc_that_came_later_is_undisturbed",
        "sampler/test_tracking.py::test_live_bytes_by_line_agree_with_tracemalloc",
        "sampler/test_tracking.py::test_its_memory_follows_the_live_heap",
        "sampler/test_tracking.py::test_a_stop_leaves_a_fair_sample_and_a_sound_interpreter",
        "sampler/test_tracking.py::test_stopping_keeps_every_large_block_however_full_the_table_is",
        "snapshot/test_edges.py",
        "snapshot/test_odd_heaps.py",
        "native/test_malloc.py::test_a_damaged_unwind_table_ends_the_frames",
        "snapshot/test_options.py::test_values_and_keys_are_shown_only_when_not_private",
        "snapshot/test_options.py::test_full_gc_collects_first",
        "snapshot/test_options.py::test_simplify_leaves_out_shared_constants",
        "snapshot/test_options.py::test_without_internals_code_takes_in_its_parts",
        "snapshot/test_options.py::test_a_private_marker_is_in_no_file_that_hprof_writes",
        "snapshot/test_sizes.py",
        "snapshot/test_tangles.py",
    ),
]


def pytest_addoption(parser):
    parser.addoption("--sanitizer", choices=sorted(BOTH), help="skip the tests that can't run under it")


def pytest_configure(config):
    for name in (name for _, _, *names in SKIPPED for name in names):
        file, _, test = name.partition("[")[0].partition("::")
        path = config.rootpath / "tests" / file
        if not path.exists() or (test and f"def {test}(" not in path.read_text()):
            raise pytest.UsageError(f"{__file__} names {name}, which does not exist")


def pytest_collection_modifyitems(config, items):
    chosen = config.getoption("sanitizer")
    reasons = {f"tests/{name}": why for which, why, *names in SKIPPED if chosen in which for name in names}
    for item in items:
        file, test = item.nodeid.partition("::")[0], item.nodeid.partition("[")[0]
        if why := reasons.get(file) or reasons.get(test) or reasons.get(item.nodeid):
            item.add_marker(pytest.mark.skip(reason=why))
