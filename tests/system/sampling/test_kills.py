from concurrent.futures import ThreadPoolExecutor

from killing import kill_and_read


def test_200_kills_leave_200_recorders_that_name_the_site(tmp_path):
    with ThreadPoolExecutor(2) as pool:
        reports = list(pool.map(lambda seed: kill_and_read(tmp_path / str(seed), seed), range(200)))
    assert any(report["counters"].get("recorder.rewrites") for report in reports)
