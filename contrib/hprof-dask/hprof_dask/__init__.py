"""hprof on a Dask cluster: `client.register_plugin(HprofPlugin())`, and later `print(report(client))`."""

from hprof_dask._client import Report, report
from hprof_dask._worker import HprofPlugin

__all__ = ["HprofPlugin", "Report", "report"]
