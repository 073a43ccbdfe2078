from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256

import pytest
from safetensors.numpy import save

from tests.standin import state_dict
from tfdet import Error
from tfdet.core.downloads import hub_file
from tfdet.pretrained.coco import MIRROR, coco_run

DAMAGE = {"cut short": lambda content: content[:50], "altered": lambda content: content[::-1]}
CONTENT = bytes(range(200))


def left_in(cache):
    """The library keeps a few bytes of its own: locks, a tag for backups and the name of a commit."""
    files = [path for path in cache.rglob("*") if not path.is_dir()]
    return [path for path in files if path.suffix not in (".lock", ".TAG") and path.parent.name != "refs"]


def offer_coco(server, monkeypatch, content):
    name = f"coco-{sha256(content).hexdigest()[:8]}.pth"
    server.files[name] = content
    monkeypatch.setenv(MIRROR, f"{server.url}/models/{name}")


def stop(server):
    server.shutdown()
    server.server_close()


def test_a_file_of_the_hub_is_downloaded_once_and_then_needs_no_network(server):
    server.files["weights"] = CONTENT
    assert hub_file("some/model", "weights", "").read_bytes() == CONTENT
    stop(server)
    assert hub_file("some/model", "weights", "").read_bytes() == CONTENT


@pytest.mark.parametrize("fault", [*DAMAGE, "missing", "no network"])
def test_a_failed_download_gives_one_message_and_leaves_nothing(server, monkeypatch, capfd, fault):
    pauses = []
    monkeypatch.setattr("huggingface_hub.file_download.time.sleep", pauses.append)
    offer_coco(server, monkeypatch, CONTENT)
    server.files["weights"] = CONTENT
    server.damage = DAMAGE.get(fault, bytes)
    if fault == "missing":
        server.files.clear()
    if fault == "no network":
        stop(server)
    with pytest.raises(Error, match=r"^Cannot download weights of some/model from Hugging Face \(.+\)\. Do this\.$"):
        hub_file("some/model", "weights", "Do this.")
    with pytest.raises(Error, match=r"^Cannot download http.*/coco-\w+\.pth \(.+\)\. .*tfdet convert"):
        coco_run()
    assert left_in(server.cache) == []
    assert sum(pauses) <= (10 if fault == "cut short" else 0)
    assert all(line.startswith("Downloading") for line in capfd.readouterr().err.splitlines())


def test_a_mirror_must_name_the_hash(monkeypatch):
    monkeypatch.setenv(MIRROR, "http://127.0.0.1/coco.pth")
    with pytest.raises(Error, match="TFDET_COCO_URL must end in a file name with its hash"):
        coco_run()


def test_coco_is_downloaded_and_converted_once_for_two_callers_at_a_time(server, monkeypatch):
    offer_coco(server, monkeypatch, save(state_dict(legacy=True)))
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda _: coco_run(), range(2))
    stop(server)
    assert server.downloads == 1 and first.path == second.path == coco_run().path
    assert len(first.classes) == 80 and first.category_ids[-1] == 90
    assert sorted(path.name for path in left_in(server.cache)) == ["run.json", "settings.yaml", "weights.safetensors"]
