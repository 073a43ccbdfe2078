"""Stands in for `tfdet train`, `evaluate`, `predict` and `serve`, and starts in a few milliseconds.

A model is its classes and a skill. It scores its skill on each class it knows, and finds the top left quarter of any
PNG. The folder in FAKE_TFDET has the plan for the next training, and a record of every call.
"""

import json
import os
import sys
import time
from itertools import pairwise
from pathlib import Path

MODEL = "model.json"


def classes_in(data, split):
    names = (data / f"{split}.txt").read_text().split()
    tasks = [task for task in json.loads((data / "tasks.json").read_bytes()) if task["data"]["image"] in names]
    regions = [region for task in tasks for annotation in task["annotations"] for region in annotation["result"]]
    return sorted({region["value"]["rectanglelabels"][0] for region in regions})


def wait_while_held(home, verb):
    while (home / f"hold-{verb}").exists():
        time.sleep(0.01)


def train(flags, home):
    print("step 1 of 2", flush=True)
    wait_while_held(home, "train")
    plan = json.loads((home / "plan.json").read_text())
    run, version = Path(flags["--out"]), Path(flags["--export"], "1")
    run.mkdir(parents=True)
    if "error" in plan:
        sys.exit(f"error: {plan['error']}")
    if "signal" in plan:
        os.kill(os.getpid(), plan["signal"])
    version.mkdir(parents=True)
    (run / "run.json").write_text(json.dumps({"classes": (classes := classes_in(Path(flags["--data"]), "train"))}))
    (run / "settings.yaml").write_text(f"model.type: {plan.get('type', 'faster_rcnn')}")
    (version / MODEL).write_text(json.dumps(plan | {"classes": classes}))


def evaluate(flags, home):
    file = flags.get("--detections") or Path(flags["evaluate"], "1", MODEL)
    model = json.loads(Path(file).read_text())
    if model.get("unscorable"):
        sys.exit("error: Out of memory.")
    wait_while_held(home, f"evaluate-{model['skill']}")
    wanted = classes_in(Path(flags["--data"]), flags["--split"])
    scores = {name: model["skill"] * (name in model["classes"]) for name in wanted}
    mean = sum(scores.values()) / len(scores)
    per_class = {name: {"AP": score} for name, score in scores.items()}
    Path(flags["--json"]).write_text(json.dumps({"AP": mean, "AP50": mean, "per_class": per_class}))


def predict(flags, home):
    """An export finds its first class where most labels are, and owlvit in the right half of any PNG."""
    if flags["predict"] != "owlvit":
        model = json.loads(Path(flags["predict"], "1", MODEL).read_text())
        box = {"label": model["classes"][0], "box": [10, 3, 30, 15], "score": 0.9}
        records = [{"image": name, "size": [40, 30], "boxes": [box]} for name in os.listdir(flags[flags["predict"]])]
        return Path(flags["--json"]).write_text(json.dumps(model | {"records": records}))
    if (home / "offline").exists():
        sys.exit("error: Cannot download the weights.")
    wait_while_held(home, "predict")
    label = flags[flags["--json"]].removeprefix("--classes=")
    records, problems = [], []
    for path in Path(flags["owlvit"]).iterdir():
        if (content := path.read_bytes()).startswith(b"\x89PNG"):
            width, height = png_size(content)
            box = {"label": label, "box": [width / 2, 0, width, height], "score": 0.25}
            records.append({"image": path.name, "size": [width, height], "boxes": [box]})
        else:
            problems.append({"file": path.name, "kind": "bad-image", "reason": "Not an image."})
    Path(flags["--json"]).write_text(json.dumps({"records": records, "problems": problems}))
    print("Wrote the results.")
    sys.exit(len(problems) > 0)


def png_size(content):
    return int.from_bytes(content[16:20]), int.from_bytes(content[20:24])


def serve(flags, home):
    from loopback import new_server

    wait_while_held(home, "serve")
    new_server(lambda request: answer(Path(flags["serve"]), request), int(flags["--rest-api-port"])).serve_forever()


def answer(base, request):
    """As TensorFlow Serving would, if it had the highest version that is not broken."""
    from base64 import b64decode

    asked = int(request.path.removesuffix(":predict").rpartition("/")[2])
    try:
        models = {int(path.parent.name): json.loads(path.read_text()) for path in base.glob(f"[0-9]*/{MODEL}")}
    except FileNotFoundError:  # One was pruned meanwhile.
        return answer(base, request)
    if asked in models and models[asked].get("broken"):
        return 200, {"model_version_status": [{"state": "END", "status": {"error_message": "Op type not registered"}}]}
    if asked != max((number for number in models if not models[number].get("broken")), default=None):
        return 404, {"error": "Servable not found"}
    if request.method == "GET":
        return 200, {"model_version_status": [{"state": "AVAILABLE"}]}
    body, classes = json.loads(request.body), models[asked]["classes"]
    if body["signature_name"] == "describe":
        return 200, {"outputs": [json.dumps({"format": 1, "kind": "image", "classes": classes, "threshold": 0.2})]}
    width, height = png_size(b64decode(body["inputs"]["images"][0]["b64"]))
    boxes, scores = [[0, 0, width / 2, height / 2], [0, 0, width, height]], [models[asked]["skill"], 0.125]
    row = {"boxes": boxes, "scores": scores, "labels": classes[:1] * 2, "class_ids": [0, 0], "num_detections": 2}
    return 200, {"outputs": {name: [value] for name, value in row.items()}}


if __name__ == "__main__":
    words, home = sys.argv[1:], Path(os.environ["FAKE_TFDET"])
    with (home / "calls").open("a") as calls:
        calls.write(json.dumps({"words": words, "pid": os.getpid(), "environment": list(os.environ)}) + "\n")
    flags = dict(pairwise(words))
    {"train": train, "evaluate": evaluate, "predict": predict, "serve": serve}[words[0]](flags, home)
