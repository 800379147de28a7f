"""Where the templates and static files are. The offline report needs them without loading the site's settings."""

from importlib.metadata import distribution
from pathlib import Path

_ROOT = Path(__file__).resolve().parents[2]
# A wheel keeps them inside the site's package, a checkout beside it.
ASSET_ROOT = _ROOT / "queuelab_site" if (_ROOT / "queuelab_site" / "templates").is_dir() else _ROOT


def plotly_folder() -> Path:
    return Path(str(distribution("plotly").locate_file("plotly/package_data")))
