"""Installs source files with pip."""

import sys
import zipfile

from running import run


def pip_install(folder, files):
    """Returns the site-packages that has these files, as the distribution `shop`."""
    files = files | {
        "shop-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: shop\nVersion: 1\n",
        "shop-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    files["shop-1.dist-info/RECORD"] = "".join(f"{name},,\n" for name in files)
    with zipfile.ZipFile(folder / "shop-1-py3-none-any.whl", "w") as wheel:
        for name, text in files.items():
            wheel.writestr(name, text)
    run([sys.executable, "-m", "pip", "install", "--no-index", "--prefix", folder, wheel.filename], folder)
    return next(folder.glob("lib*/python*/site-packages"))
