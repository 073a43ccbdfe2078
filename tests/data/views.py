"""What tests compare of a data set."""

from tfdet.core.records import Box

# In an image of 40x30.
CAT = Box("cat", (10, 6, 30, 24))
YOLO_CAT = "0 0.5 0.5 0.5 0.6"


def boxes(dataset):
    return {record.image: record.boxes for record in dataset.records}


def kinds(dataset):
    return sorted(problem.kind for problem in dataset.problems)


def splits(dataset):
    return {name: [record.image for record in records] for name, records in dataset.splits.items()}
