"""A download with no digest to check it against, for writing a recipe."""

import os
import shutil
import tempfile
from contextlib import closing

from extdeps.credentials import shown_url
from extdeps.errors import FetchError
from extdeps.fetch.download import download
from extdeps.fetch.http import Client
from extdeps.fetch.open_file import OpenFile
from extdeps.fetch.pins import ExpectedFile, SourceError
from extdeps.fetch.urls import local_path
from extdeps.settings import Settings


def download_unpinned(url: str, folder: str, settings: Settings) -> str:
    """Saves `url` in `folder`, under the last part of its path, and returns the new file's path."""
    shown = shown_url(url)
    pin = ExpectedFile(_file_name(shown))
    target = os.path.join(folder, pin.file)
    try:
        os.makedirs(folder, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as work:
            path = os.path.join(work, "download")
            _save(url, pin, path, settings)
            os.replace(path, target)
    except SourceError as error:
        raise FetchError(f"cannot fetch {shown}: {error}", error.hint or "Check the URL.") from None
    except OSError as error:
        raise FetchError(
            f"cannot save {shown} in {folder}: {error.strerror}",
            "Use a folder that you can write to, with room for the file.",
        ) from error
    return target


def _save(url: str, pin: ExpectedFile, path: str, settings: Settings) -> None:
    if local := local_path(url):
        with OpenFile(local) as source, open(path, "xb") as target:
            shutil.copyfileobj(source.stream(), target)
    elif settings.offline:
        raise SourceError("EXTDEPS_OFFLINE is set", "Unset it, or give a file:// URL.")
    else:
        with closing(Client(settings)) as client:
            download(url, pin, path, client)


def _file_name(url: str) -> str:
    path = url.partition("#")[0].partition("?")[0].split("://")[-1].partition("/")[2]
    name = os.path.basename(path)
    return "download" if name in ("", ".", "..") else name
