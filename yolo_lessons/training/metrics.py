"""Mean average precision, by COCO's rule."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from ..data.samples import Dataset, Sample
from ..inference.autoshape import AutoShape
from ..inference.boxes import box_iou
from ..inference.detections import Detections

IOUS = np.linspace(0.5, 0.95, 10)
RECALLS = np.linspace(0, 1, 101)
MAX_PER_CLASS = 100  # COCO counts only so many detections of one class in one image


@dataclass(eq=False)
class Evaluation:
    """Scores of the classes that have labels. The others count for nothing, as in COCO."""

    curves: dict[str, np.ndarray]  # class: (10, 101), the precision at each IoU and each recall

    @property
    def ap50(self) -> dict[str, float]:
        return {name: float(curve[0].mean()) for name, curve in self.curves.items()}

    @property
    def ap(self) -> dict[str, float]:
        return {name: float(curve.mean()) for name, curve in self.curves.items()}

    @property
    def map50(self) -> float:
        return float(np.mean(list(self.ap50.values())))

    @property
    def map(self) -> float:
        return float(np.mean(list(self.ap.values())))

    def __repr__(self) -> str:
        return f"mAP50 {self.map50:.3f}, mAP50-95 {self.map:.3f}"


def evaluate(model: Any, data: Dataset, size: int | None = None) -> Evaluation:
    """Run the model on a labelled set, at conf 0.001, IoU 0.6 and 300 boxes, and score it."""
    if list(model.names) != list(data.names):
        raise ValueError(
            f"The model's classes are {list(model.names)}, but the set's are {list(data.names)}. "
            "If they mean the same, in the same order, set model.names = data.names."
        )
    truths = []

    def images() -> Iterator[np.ndarray]:
        for sample in data:
            truths.append(replace(sample, image=np.empty(0)))  # a set's pixels may not fit memory
            yield sample.image

    found = AutoShape(model, size, conf=0.001, iou=0.6, max_det=300, thumbnails=False)(images())
    return score(zip(found, truths, strict=True), data.names)


def score(pairs: Iterable[tuple[Detections, Sample]], names: Sequence[str]) -> Evaluation:
    """Score detections, best first, against the truth: one pair an image."""
    results, true_labels = [], []
    for found, truth in pairs:
        labels = found.labels.numpy()
        rank = np.tril(labels[:, None] == labels).sum(axis=1)  # 1 for the best of each class
        counted = rank <= MAX_PER_CLASS
        results.append(
            (found.scores.numpy()[counted], labels[counted], match(found, truth)[counted])
        )
        true_labels += truth.labels.tolist()
    if not true_labels:
        raise ValueError("The set has no labelled objects, so there is nothing to score.")
    scores, labels, hits = (np.concatenate(column) for column in zip(*results, strict=True))
    curves = {}
    for label, count in zip(*np.unique(true_labels, return_counts=True), strict=True):
        own = np.flatnonzero(labels == label)
        name = names[label] if names[label] not in curves else f"{names[label]} ({label})"
        curves[name] = precision_curves(hits[own[np.argsort(-scores[own], kind="stable")]], count)
    return Evaluation(curves)


def match(found: Detections, truth: Sample) -> np.ndarray:
    """(N, 10): whether each detection is a hit at each IoU threshold.

    Best first, a detection claims the unclaimed object of its class that it overlaps most.
    """
    iou = box_iou(found.boxes.double(), truth.boxes.double())  # (N, M)
    overlaps = torch.where(found.labels[:, None] == truth.labels, iou, 0).numpy()
    hits = np.zeros((len(found), len(IOUS)), bool)
    free = np.ones((len(IOUS), len(truth.boxes)), bool)
    levels = np.arange(len(IOUS))
    for i in np.flatnonzero((overlaps >= IOUS[0]).any(axis=1)):
        offers = overlaps[i] * free  # (10, M)
        best = offers.shape[1] - 1 - offers[:, ::-1].argmax(axis=1)  # COCO takes the last of equals
        hits[i] = offers[levels, best] >= IOUS
        free[levels, best] &= ~hits[i]
    return hits


def precision_curves(hits: np.ndarray, objects: int) -> np.ndarray:
    """(10, 101): the best precision at each recall or beyond, from one class's hits, best first."""
    curves = np.zeros((len(IOUS), len(RECALLS)))
    for curve, column in zip(curves, hits.T, strict=True):
        tried = np.flatnonzero(column) + 1  # how many detections it took to find 1, 2, ... objects
        found = np.arange(1, len(tried) + 1)
        envelope = np.maximum.accumulate((found / tried)[::-1])[::-1]
        curve[:] = np.append(envelope, 0)[np.searchsorted(found / objects, RECALLS)]
    return curves
