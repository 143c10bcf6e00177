"""Some releases of CPython install these tests without the module that runs them."""

from test._test_multiprocessing import install_tests_in_module_dict

install_tests_in_module_dict(globals(), "fork", only_type="processes")
