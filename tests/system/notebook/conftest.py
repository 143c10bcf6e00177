"""A real Jupyter kernel, which nbclient drives one cell at a time."""

from contextlib import contextmanager

import nbclient
import nbformat
import pytest

from running import environment


class Kernel:
    def __init__(self, client, folder):
        self.client, self.folder = client, folder

    def run(self, source, raises=None):
        """Run a cell. It has its `outputs`, and their plain `text`."""
        cells = self.client.nb.cells
        cells.append(cell := nbformat.v4.new_code_cell(source))
        count = self.client.code_cells_executed + 1
        self.client.execute_cell(cell, len(cells) - 1, execution_count=count)
        errors = [output for output in cell.outputs if output.output_type == "error"]
        assert [error.ename for error in errors] == ([raises] if raises else []), errors
        texts = (each.get("text") or each.get("data", {}).get("text/plain", "") for each in cell.outputs)
        cell.text = "\n".join(texts).strip()
        return cell


@contextmanager
def running_kernel(folder, **variables):
    client = nbclient.NotebookClient(
        nbformat.v4.new_notebook(), allow_errors=True, timeout=180, startup_timeout=180
    )
    variables |= {"IPYTHONDIR": folder / "ipython"}
    with client.setup_kernel(cwd=folder, env=environment(**variables)):
        yield Kernel(client, folder)


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    with running_kernel(tmp_path_factory.mktemp("kernel"), HPROF_SAMPLING_INTERVAL="64KiB") as kernel:
        yield kernel
