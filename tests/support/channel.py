"""A conda channel on a loopback server, and small packages for it."""

import io
import json
import zipfile

from extdeps.fetch.unpack.formats import zstd
from support.archives import File, Symlink, digests, pack
from support.libraries import header_text, shared_object, source_text

SUBDIRS = ("linux-64", "linux-aarch64", "noarch")
PLACEHOLDER = "/build/" + "placehold_" * 24


def package_files(name, answer=42, needs=None):
    """A library with a run path. With `needs`, the files of another, it adds that one's answer."""
    soname, flags, beside = f"lib{name}.so.1", ["-Wl,-rpath,$ORIGIN"], ()
    source = source_text(name, answer)
    if needs:
        [(path, file)] = [item for item in needs.items() if item[0].endswith(".so.1")]
        other = path.removeprefix("lib/lib").removesuffix(".so.1")
        source = header_text(other) + source_text(name, f"{answer} + {other}_answer()")
        flags, beside = [*flags, "-L.", f"-l{other}"], ((f"lib{other}.so", file.data),)
    return {
        f"include/{name}.h": header_text(name),
        f"lib/{soname}": File(shared_object(source, soname, *flags, beside=beside), 0o755),
        f"lib/lib{name}.so": Symlink(soname),
    }


def conda_archive(files, info):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("metadata.json", '{"conda_pkg_format_version": 2}')
        for kind, entries in (("pkg", files), ("info", info)):
            archive.writestr(f"{kind}-package.tar.zst", zstd.compress(pack(entries, "tar")))
    return buffer.getvalue()


class Channel:
    def __init__(self, server, name="channel"):
        self.server, self._name = server, name
        self.url = f"{server.url}/{name}"
        self.info = {}
        """More keys for the `info` of each index that is written from now on."""
        self._records = {subdir: {} for subdir in SUBDIRS}
        self._index()

    def add(self, name, version="1.0", files=None, depends=(), subdir="linux-64", **keys):
        """Publishes a package, and returns its path on the server.

        `prefixed` gives the mode of each file that holds PLACEHOLDER, `suffix` may be .tar.bz2,
        `data` takes the archive's place, `info` adds files, and the other `keys` change its record.
        """
        files = package_files(name) if files is None else files
        prefixed, suffix = keys.pop("prefixed", {}), keys.pop("suffix", ".conda")
        paths = [
            {"_path": path, "file_mode": mode, "prefix_placeholder": PLACEHOLDER}
            for path, mode in prefixed.items()
        ]
        info = {
            "info/paths.json": json.dumps({"paths": paths}),
            "info/licenses/LICENSE": f"The licence of {name}",
            **keys.pop("info", {}),
        }
        is_new = suffix == ".conda"
        data = conda_archive(files, info) if is_new else pack(files | info, "tar.bz2")
        data = keys.pop("data", data)
        file = f"{name}-{version}-{keys.get('build', 0)}{suffix}"
        record = {"name": name, "version": version, "build": "0", "build_number": 0}
        record |= {"depends": list(depends), "license": "MIT", "subdir": subdir, **digests(data)}
        self._records[subdir][file] = {k: v for k, v in (record | keys).items() if v is not None}
        self._index()
        self.server.serve(path := f"/{self._name}/{subdir}/{file}", data)
        return path

    def _index(self):
        for subdir, records in self._records.items():
            kinds = {"packages": ".tar.bz2", "packages.conda": ".conda"}
            index = {
                key: {file: one for file, one in records.items() if file.endswith(suffix)}
                for key, suffix in kinds.items()
            }
            text = json.dumps({"info": {"subdir": subdir, **self.info}, **index})
            self.server.serve(f"/{self._name}/{subdir}/repodata.json", text.encode())
