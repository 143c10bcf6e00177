"""Which code is the user's own, whose line a report shows."""

import pytest

from hprof.analysis.allocations.user_code import UserCode
from hprof.dumpfile.contents import Contents


def user_code(program):
    return UserCode(Contents("", True, {"process": {"program": program}}, {}))


@pytest.mark.parametrize(
    ("file", "is_own"),
    [("numpy/core/numeric.py", False), ("six.py", False), ("app.py", True), ("shop/numpy/a.py", True)],
)
def test_packages_installed_beside_the_program_are_libraries(tmp_path, file, is_own):
    for name in ("numpy-1.26.0.dist-info", "six-1.17.0.dist-info", "shop.egg-info"):
        (tmp_path / name).mkdir()
    assert user_code("app.py").is_user_file(str(tmp_path / file)) == is_own


def test_code_on_the_command_line_is_the_users():
    assert user_code("python -c").is_user_file("<string>")
    assert not user_code("app.py").is_user_file("<string>")
