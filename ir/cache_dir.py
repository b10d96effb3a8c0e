"""Where disposable files are kept between runs."""

import os
from pathlib import Path


def cache_dir() -> Path:
    if chosen := os.environ.get("LANEWISE_CACHE_DIR"):
        return Path(chosen)
    import platformdirs

    return platformdirs.user_cache_path("lanewise", appauthor=False)
