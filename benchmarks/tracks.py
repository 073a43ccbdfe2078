"""Linking against ByteTrack on the same detections, and the crossings of six lines against the labels'.

    pip install trackforge
    python -m benchmarks.tracks RUN --data PETS --split 'all[500:]'

ByteTrack is trackforge's. It is tried at its paper's thresholds and at the run's, and the better is given.
"""

import argparse
from dataclasses import replace
from pathlib import Path

from trackforge import BYTETRACK

import tfdet
from benchmarks.speed.turns import table
from tfdet import data
from tfdet.core.records import Box
from tfdet.core.thresholds import Thresholds
from tfdet.core.video import clip_frames
from tfdet.metrics.matching import is_required, match
from tfdet.metrics.threshold import point_at
from tfdet.metrics.tracks import TRACK_KEYS, track_scores
from tfdet.metrics.voc import pooled_curve
from tfdet.tracking.counting import Line, Tally
from tfdet.tracking.offline import link
from tfdet.tracking.online import Tracker

LINES = (200, 300, 384, 430, 500, 600)


def bytetrack(frames, continuing, beginning):
    tracker = BYTETRACK(track_thresh=continuing, det_thresh=beginning, track_buffer=30)
    for found in frames:
        boxes = list(found.above(0.1))
        rows = [([x0, y0, x1 - x0, y1 - y0], box.score, 0) for box in boxes for x0, y0, x1, y1 in [box.box]]
        tracks = [track for track in tracker.update(rows) if track[-1] is not None]
        yield [Box(boxes[row].label, (x, y, x + w, y + h), 1.0, track=id) for id, (x, y, w, h), *_, row in tracks]


def crossings(records, **options):
    tallies = [Tally(Line([x, 0, x, 10 * records[0].size[1]]), **options) for x in LINES]
    for record in records:
        for tally in tallies:
            tally.add(record, 0)
    counts = [sum(tally.totals().values()) for tally in tallies]
    return f"{sum(counts)} ({', '.join(map(str, counts))})"


def row(labels, frames):
    results = [replace(record, boxes=tuple(boxes)) for record, boxes in zip(labels, frames, strict=True)]
    f1 = f"{point_at(pooled_curve(match(labels, results)), 0).f1:.3f}"
    if not (ids := {box.track for result in results for box in result.boxes} - {None}):
        return [f1, *[""] * 6]
    scores = track_scores(labels, {it.image: [box for box in it.boxes if box.track is not None] for it in results})
    return [
        f1,
        *(f"{scores[key]:.3f}" for key in TRACK_KEYS),
        str(scores["switches"]),
        str(len(ids)),
        crossings(results),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run")
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--split", required=True, help="of one clip, with labels in every frame")
    arguments = parser.parse_args()
    labels, detector = data.read([arguments.data]).split(arguments.split), tfdet.load(arguments.run)
    found, threshold = detector._with_features().detect_video(clip_frames(labels[0].clip), 0), detector.threshold
    rows = {"Not linked": row(labels, (each.above(threshold) for each in found))}
    theirs = [row(labels, bytetrack(found, *pair)) for pair in ((0.6, 0.7), (threshold, threshold))]
    rows["ByteTrack"] = max(theirs, key=lambda cells: cells[1 + TRACK_KEYS.index("IDF1")])
    for note, frames in ((", boxes alone", [replace(each, _features=None) for each in found]), ("", found)):
        sure = Thresholds(threshold)
        for name, linked in (("Online", map(Tracker(sure).update, frames)), ("Offline", link(frames, sure))):
            rows[name + note] = row(labels, (each.above(threshold) for each in linked))
    true = [replace(record, boxes=tuple(filter(is_required, record.boxes))) for record in labels]
    rows["The labels"] = [*[""] * 5, str(len({box.track for it in true for box in it.boxes})), crossings(true)]
    rows["The labels, with no margin"] = [*[""] * 6, crossings(true, margin=0)]
    table(["Tracker", "F1", *TRACK_KEYS, "Switches", "Ids", "Crossings"], [[name, *own] for name, own in rows.items()])


if __name__ == "__main__":
    main()
