"""Short views of a data set, to compare with what a test expects."""


def lefts(dataset):
    """By frame, where each track's box starts."""
    return {record.frame: {box.track: box.box[0] for box in record.boxes} for record in dataset.records}


def kinds(dataset):
    return sorted(problem.kind for problem in dataset.problems)
