"""What the status page says to label next."""

from tests.studio.fake_label_studio import annotation, box
from tfdet.studio.form import Form
from tfdet.studio.history import Scores
from tfdet.studio.survey import survey

FORM = Form("label", "image", "image", {"cat": "cat", "dog": "dog "})


def task(id, *annotations, score=None, found=(), version="v2"):
    predictions = [{"model_version": version, "score": score, "result": list(map(box, found))}] * (score is not None)
    return {"id": id, "data": {}, "annotations": annotations, "predictions": predictions}


def test_the_rare_class_comes_first_then_the_least_sure_and_never_a_skipped_task():
    tasks = [
        task(1, annotation(), annotation(box("cat"), box("cat"), box("dog "), box("gone"), ground_truth=True)),
        task(2, annotation(was_cancelled=True), score=0.1),
        task(3, score=0.1, version="v1"),
        task(4, score=0.7),
        task(5, score=0.4, found=["cat", "cat"]),
        task(6, score=0.9, found=["dog "]),
    ]
    found = survey(tasks, FORM, "v2", None)
    assert (found.tasks, found.labelled, found.boxes) == (6, 1, {"cat": 2, "dog": 1})
    assert found.picks == [
        (6, "It seems to show 'dog'."),
        (5, "The model is 40% sure of its 2 boxes."),
        (4, "The model is 70% sure that it is empty."),
        (3, "It is next in line."),
    ]


def test_with_enough_of_each_class_the_weakest_is_named():
    tasks = [task(1, annotation(*[box("cat")] * 90, *[box("dog ")] * 50))]
    scores = Scores(AP=0.5, AP50=0.5, per_class={"cat": 0.25, "dog": 0.75})
    assert survey(tasks, FORM, "v2", scores).need == "'cat' has the lowest AP, 0.250."
