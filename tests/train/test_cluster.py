"""`TF_CONFIG`, dividing the work, and two workers of which one fails."""

import json
import shutil
import signal
from pathlib import Path

import kubernetes_validate
import numpy as np
import pytest
import yaml

import tfdet
from tests.train.workers import together, words
from tfdet import data, metrics
from tfdet.config import load_recipe, parse_overrides, resolve
from tfdet.core.records import Record
from tfdet.evaluate.detect import detect_records
from tfdet.runs import Run
from tfdet.train.cluster import Cluster, place
from tfdet.train.validation import share_of


def config(kind, index, **cluster):
    return json.dumps({"cluster": cluster, "task": {"type": kind, "index": index}})


def test_the_chief_comes_first():
    assert place("") == place("{}") == (0, [])
    assert place(config("worker", 1, worker=["a:1", "b:1"])) == (1, ["a:1", "b:1"])
    assert place(config("worker", 0, worker=["a:1"], chief=["c:1"])) == (1, ["c:1", "a:1"])
    assert place(config("chief", 0, worker=["a:1"], chief=["c:1"]))[0] == 0


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{", "Invalid JSON"),
        ('{"cluster": {"worker": ["a:1"]}}', "task: Field required"),
        (config("worker", 2, worker=["a:1", "b:1"]), "worker 2, which is not in the cluster"),
        (config("worker", 0, worker=["a:1"], ps=["b:1"]), "should be 'chief' or 'worker'"),
        (config("worker", 0, worker=["a", "b:1"]), "cluster: worker: 0: String should match"),
        (config("worker", 0, worker=["a:1", "a:1"]), "no address twice"),
    ],
)
def test_a_faulty_tf_config_is_refused(text, message):
    with pytest.raises(tfdet.Error, match=f"^TF_CONFIG: .*{message}"):
        place(text)


def test_workers_share_a_batch_and_the_validation_records_without_overlap():
    assert [list(Cluster(index, 3).share(7)) for index in range(3)] == [[0, 1], [2, 3], [4, 5, 6]]
    records = [Record(name, (9, 9), (), video="clip" if name.isdigit() else None) for name in "0a1b2cd"]
    shares = ["".join(record.image for record in share_of(records, index, 2)) for index in range(2)]
    assert shares == ["012d", "abc"]
    assert share_of(records[:1], 1, 2) == []


def test_the_kubernetes_job_describes_its_own_cluster():
    service, job, policy = yaml.safe_load_all((Path(__file__).parents[2] / "examples/training-job.yaml").read_text())
    for each in (service, job, policy):
        kubernetes_validate.validate(each, "1.34", strict=True)
    pod, count = job["spec"]["template"], job["spec"]["completions"]
    (container,) = pod["spec"]["containers"]
    variables = {each["name"]: each.get("value") for each in container["env"]}
    assert list(variables).index("INDEX") < list(variables).index("TF_CONFIG")  # or it is not substituted
    hosts = [f"{job['metadata']['name']}-{index}.{service['metadata']['name']}" for index in range(count)]
    addresses = [f"{host}:{container['ports'][0]['containerPort']}" for host in hosts]
    for index in range(job["spec"]["parallelism"]):
        assert place(variables["TF_CONFIG"].replace("$(INDEX)", str(index))) == (index, addresses)
    assert pod["spec"]["subdomain"] == service["metadata"]["name"]
    assert service["spec"]["selector"] == policy["spec"]["podSelector"]["matchLabels"] == pod["metadata"]["labels"]
    overrides = parse_overrides(word for word in container["args"] if "=" in word)
    settings = resolve(*load_recipe(container["args"][1]), overrides)
    assert settings.train.batch_size % (count * container["resources"]["limits"]["nvidia.com/gpu"]) == 0


STEPS = {"train.steps": 40, "train.validations": 4, "data.train_split": "train", "data.val_split": "train"}


@pytest.fixture(scope="module")
def whole(tiny_data, tmp_path_factory):
    out = tmp_path_factory.mktemp("workers")
    for ended in together(*[words(tiny_data, out, STEPS)] * 2):
        assert ended.status == 0, ended.said
    return Run.open(out)


@pytest.mark.slow
@pytest.mark.exhaustive
class TestTwoWorkers:
    def finish(self, whole, data, out, step):
        """The second worker is given a folder that does not exist, so all that it knows comes from the chief."""
        chief, other = together(words(data, out, STEPS), words(data, out / "none", STEPS))
        assert (chief.status, other.status) == (0, 0) and f"from step {step}." in chief.said, chief.said + other.said
        run = Run.open(out)
        np.testing.assert_equal(run.state(), whole.state())
        assert (run.best, run.history()) == (whole.best, whole.history())

    def test_validation_scores_as_one_process_does(self, whole, tiny_data):
        labels = data.read([tiny_data]).split("train")
        found = detect_records(tfdet.load(whole.path, settings={"precision": "float32"}), labels)
        assert whole.best["AP"] == pytest.approx(metrics.score(labels, found, whole.classes)["AP"], rel=1e-4)
        assert whole.best["AP"] > 0

    @pytest.mark.parametrize("victim", [1, 0], ids=["worker", "chief"])
    def test_one_is_killed_and_the_restarted_run_ends_the_same(self, whole, tiny_data, tmp_path, victim):
        kill = (victim, 13, signal.raise_signal, [signal.SIGKILL])
        ended = together(*[words(tiny_data, tmp_path, STEPS)] * 2, mishap=kill)
        assert ended[victim].status == -signal.SIGKILL
        survivor = ended[1 - victim]
        assert survivor.status == 1 and "error: Another worker is gone" in survivor.said, survivor.said
        saved = int(Run.open(tmp_path).state()["step"])
        assert 10 <= saved <= 13
        self.finish(whole, tiny_data, tmp_path, saved)

    def test_sigterm_to_one_stops_both_at_a_saved_step(self, whole, tiny_data, tmp_path):
        stop = (1, 13, signal.raise_signal, [signal.SIGTERM])
        chief, other = together(*[words(tiny_data, tmp_path, STEPS)] * 2, mishap=stop)
        assert (chief.status, other.status) == (130, 130) and "Saved step 13" in chief.said, chief.said + other.said
        self.finish(whole, tiny_data, tmp_path, 13)

    def test_an_image_that_one_cannot_read_is_named_by_both(self, tiny_data, tmp_path):
        copy, out = shutil.copytree(tiny_data, tmp_path / "copy"), tmp_path / "run"
        loss = (1, 2, shutil.rmtree, [copy / "JPEGImages"])
        changes = STEPS | {"train.validations": 1}
        for ended in together(words(tiny_data, out, changes), words(copy, out, changes), mishap=loss):
            assert ended.status == 1 and f"{copy}/JPEGImages/" in ended.said.splitlines()[-1], ended.said
        assert Run.open(out).state()["step"] >= 2

    def test_the_chiefs_refusal_reaches_the_other(self, whole, tiny_data):
        for ended in together(*[words(tiny_data, whole.path, STEPS, {"seed": 3})] * 2):
            assert ended.status == 1 and "cannot resume with seed: 0 -> 3" in ended.said, ended.said

    def test_a_worker_with_other_data_is_refused(self, tiny_data, tmp_path):
        copy = shutil.copytree(tiny_data, tmp_path / "copy")
        listed = copy / "ImageSets/Main/train.txt"
        listed.write_text("\n".join(listed.read_text().split()[1:]))
        for ended in together(*(words(folder, tmp_path / "run", STEPS) for folder in (tiny_data, copy))):
            assert ended.status == 1 and "are not those that the chief has" in ended.said, ended.said

    def test_a_batch_too_small_for_them_is_refused(self, tiny_data, tmp_path):
        for ended in together(*[words(tiny_data, tmp_path, {"train.batch_size": 1})] * 2):
            assert ended.status == 1 and "too few images for 2 devices" in ended.said, ended.said
