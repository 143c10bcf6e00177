"""Makes notebook.png, by running a notebook in a real kernel and showing it in JupyterLab's style.

It needs chromium on the PATH, and: pip install ipykernel nbclient nbconvert pandas pillow playwright
"""

import io
import shutil
import tempfile
from pathlib import Path

import nbclient
import nbconvert
import nbformat
from PIL import Image
from playwright.sync_api import sync_playwright

CELLS = [
    "%load_ext hprof\nimport numpy as np, pandas as pd",
    "%%hprof\nraw = np.random.rand(4_000_000, 2)\nprices = pd.DataFrame(raw[::2], copy=True)\ndel raw",
    "def check(frame):\n    scaled = frame * 100\n    raise ValueError\n\ncheck(prices[:900_000].copy())",
    "np.sort(prices[0])",
    "%hprof",
]
SHOWN = {1, 4}  # the outputs of the other cells are cleared, to keep the picture small


def notebook_as_html() -> str:
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source) for source in CELLS])
    with tempfile.TemporaryDirectory() as folder:
        nbclient.NotebookClient(notebook, allow_errors=True).execute(cwd=folder)
    for number, cell in enumerate(notebook.cells):
        cell.outputs = cell.outputs if number in SHOWN else []
    return nbconvert.HTMLExporter(template_name="lab").from_notebook_node(notebook)[0]


def picture_of(html: str) -> Image.Image:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(
            viewport={"width": 960, "height": 400}, java_script_enabled=False, offline=True
        )
        page.set_content(html)
        return Image.open(io.BytesIO(page.screenshot(full_page=True))).convert("RGB")


if __name__ == "__main__":
    picture = picture_of(notebook_as_html()).quantize(64, Image.Quantize.FASTOCTREE)
    picture.save(Path(__file__).with_suffix(".png"), optimize=True)
