import json

from support.channel import Channel
from support.libraries import detection, library_files, write_tree


def valid(text):
    # Here, since every worker collects this file and the import takes seconds.
    from cyclonedx.schema import SchemaVersion
    from cyclonedx.validation.json import JsonStrictValidator

    assert JsonStrictValidator(SchemaVersion.V1_6).validate_str(text) is None
    document = json.loads(text)
    names = {one["bom-ref"]: one["name"] for one in document["components"]}
    needs = {
        names[one["ref"]]: {names[ref] for ref in one["dependsOn"]}
        for one in document["dependencies"]
    }
    return {one["name"]: one for one in document["components"]}, needs


def test_a_lock_file_gives_one_valid_document_without_the_network(
    lock, run, server, recipes, monkeypatch
):
    channel = Channel(server)
    monkeypatch.setenv("EXTDEPS_CONDA_CHANNEL", channel.url)
    channel.add("base", "2", subdir="noarch", license="Some terms of their own")
    channel.add("top", depends=["base"], subdir="noarch")
    recipes.write("sdk", variants=[], needs=["conda:top"])
    lock("sdk", "cublas", "cutt", "mkl")
    monkeypatch.setenv("EXTDEPS_OFFLINE", "1")
    text = run("sbom").stdout
    assert run("sbom").stdout == text
    components, needs = valid(text)
    assert components["top"]["purl"].startswith("pkg:conda/top@1.0?build=0&channel=")
    assert components["top"]["licenses"] == [{"expression": "MIT"}]
    assert components["base"]["licenses"] == [{"license": {"name": "Some terms of their own"}}]
    assert [one["alg"] for one in components["nvidia-cublas"]["hashes"]] == ["MD5", "SHA-256"]
    assert (needs["sdk"], needs["top"]) == ({"top"}, {"base"})
    assert needs["nvidia-cublas-cu12"] == {"nvidia-cuda-runtime-cu12"}


def test_a_spec_is_described_as_it_is_installed(run, server, monkeypatch):
    channel = Channel(server)
    monkeypatch.setenv("EXTDEPS_CONDA_CHANNEL", channel.url)
    channel.add("demo", subdir="noarch")
    run("install", "conda:demo")
    channel.add("demo", "2.0", subdir="noarch")
    assert valid(run("sbom", "conda:demo").stdout)[0]["demo"]["version"] == "1.0"


def test_a_found_copy_in_use_is_not_passed_off_as_the_download(run, recipes, tmp_path, monkeypatch):
    recipes.write(detect=detection())
    assert valid(run("sbom", "demo").stdout)[0]["demo"]["version"] == "1.0"
    prefix = write_tree(tmp_path / "prefix", library_files(version="1.7"))
    monkeypatch.setenv("CMAKE_PREFIX_PATH", str(prefix))
    run("install", "demo")
    component = valid(run("sbom", "demo").stdout)[0]["demo"]
    assert component["purl"] == "pkg:generic/demo@1.7" and "hashes" not in component
