"""Time the package beside Ultralytics and pycocotools, interleaved, on the same torch build.

python benchmarks/compare.py DATA [JOB ...]

Run it in an environment that has this package, ultralytics and pycocotools. DATA holds
weights/yolov8n-signs.pt, photos/bus.jpg, coco128/, street-signs/ and bccd/.
"""

import argparse
import contextlib
import io
import math
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="false", YOLO_VERBOSE="false")

import numpy as np
import torch
import yaml
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from ultralytics.utils import plotting

import yolo_lessons as yl
from yolo_lessons.training import loop
from yolo_lessons.training.metrics import score

THREADS = 2
WEIGHTS = "weights/yolov8n-signs.pt"
GOAL = 0.60  # the mAP50 to train to
Row = tuple[str, float, float]  # the job, our seconds, the peer's

# Each side gets a process of its own, as importing our package changes how memory is reused.
# A piece of code defines `job(path)`, and SERVE runs it for each line that it is sent.
SERVE = f"""
for line in sys.stdin:
    torch.set_num_threads({THREADS})
    job(Path(line.strip()))
    print("done", flush=True)"""
OUR_BOXES = """import yolo_lessons as yl
detect = yl.AutoShape({}(yl.load(weights).to(yl.device())))
job = lambda path: detect(sorted(path.iterdir()) if path.is_dir() else path)"""
PEER_BOXES = """from ultralytics import YOLO
model = YOLO(weights)
job = lambda path: model(path, imgsz=640, iou=0.45)"""
OUR_MAPS = """import yolo_lessons as yl
model = yl.load(weights)
job = lambda path: yl.figures.feature_maps(
    model, torch.load(path), model.model[4], count=32
).save(path.with_suffix(".png"))"""
PEER_MAPS = """from ultralytics import YOLO
from ultralytics.utils.plotting import feature_visualization
layers = YOLO(weights).model.model[:5].eval().requires_grad_(False)
job = lambda path: feature_visualization(layers(torch.load(path)), "C2f", 4, 32, path.parent)"""
PEER_TRAINS = f"""from ultralytics import YOLO
torch.optim.AdamW([torch.zeros(1)])  # the first optimiser imports much, on either side
file, size, seed = Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
began, model = time.perf_counter(), YOLO("yolov8n.yaml")
def after_epoch(trainer):
    if not trainer.stop and trainer.metrics["metrics/mAP50(B)"] >= {GOAL}:
        trainer.stop = True
        print("answer", time.perf_counter() - began)
model.add_callback("on_train_start", lambda _: torch.set_num_threads({THREADS}))
model.add_callback("on_fit_epoch_end", after_epoch)
offline = dict(plots=False, amp=False, pretrained=False)
model.train(data=file, imgsz=size, project=file.parent, seed=seed, **offline)"""


def python(code: str, *arguments: Any) -> list[str]:
    start = "import sys, time, torch; from pathlib import Path; weights = sys.argv[1]\n"
    return [sys.executable, "-c", start + code, *map(str, arguments)]


def race(ours: Callable[[], Any], peer: Callable[[], Any], rounds: int) -> tuple[float, float]:
    """Median seconds of each, taking turns, after one round to warm up."""
    times: tuple[list[float], list[float]] = ([], [])
    for _ in range(rounds + 1):
        for job, taken in zip((ours, peer), times, strict=True):
            torch.set_num_threads(THREADS)  # Ultralytics lowers it
            start = time.perf_counter()
            job()
            taken.append(time.perf_counter() - start)
    return statistics.median(times[0][1:]), statistics.median(times[1][1:])


def start(data: Path, _scratch: Path) -> Iterator[Row]:
    def process(code: str) -> Callable[[], Any]:
        command = [sys.executable, "-c", code, str(data / WEIGHTS), str(data / "photos/bus.jpg")]
        environment = os.environ | {"OMP_NUM_THREADS": str(THREADS)}
        return lambda: subprocess.run(command, check=True, env=environment)

    begin = "from sys import argv; "
    ours = "import yolo_lessons as yl; yl.AutoShape(yl.load(argv[1]).to(yl.device()))(argv[2])"
    peer = "from ultralytics import YOLO; YOLO(argv[1])(argv[2], imgsz=640, iou=0.45)"
    yield "New process to first boxes", *race(process(begin + ours), process(begin + peer), 5)
    yield (
        "`import torch` alone, against the same",
        *race(process("import torch"), process(begin + peer), 3),
    )


def race_apart(
    ours: str, peer: str, data: Path, source: Path, calls: int, rounds: int
) -> tuple[float, float]:
    """Median seconds a job. A process has its luck with memory, so three pairs of them race."""

    def turn(process: Any) -> None:
        for _ in range(calls):
            print(source, file=process.stdin, flush=True)
            assert process.stdout.readline() == "done\n"

    pipes: Any = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    results = []
    for _ in range(3):
        with (
            subprocess.Popen(python(ours + SERVE, data / WEIGHTS), **pipes) as first,
            subprocess.Popen(python(peer + SERVE, data / WEIGHTS), **pipes) as second,
        ):
            results.append(race(partial(turn, first), partial(turn, second), rounds))
    mine, theirs = np.median(results, axis=0) / calls
    return mine, theirs


def photos(data: Path, scratch: Path) -> Iterator[Row]:
    bus, large, folder = data / "photos/bus.jpg", scratch / "large.jpg", scratch / "mixed"
    Image.open(bus).resize((3000, 4000)).save(large, quality=92)
    folder.mkdir()
    for place, count in [("coco128", 60), ("street-signs/phone", 20), ("street-signs/dashcam", 20)]:
        for file in sorted((data / place).rglob("*.jpg"))[:count]:
            shutil.copy(file, folder)
    for job, fuse, source, calls, rounds in [
        ("1 MP JPEG to boxes", "yl.fuse", bus, 10, 8),
        ("The same without `yl.fuse`", "", bus, 10, 8),
        ("12 MP JPEG to boxes", "yl.fuse", large, 5, 5),
        ("A folder of 100 mixed photos", "yl.fuse", folder, 1, 2),
    ]:
        yield job, *race_apart(OUR_BOXES.format(fuse), PEER_BOXES, data, source, calls, rounds)


def mean_ap(_data: Path, _scratch: Path) -> Iterator[Row]:
    """5,000 images of 7 objects and 100 detections each, in 80 classes."""
    torch.manual_seed(0)
    pairs, rows = [], []
    truths: list[dict] = []
    for image in range(5000):
        corner, size = torch.rand(7, 2) * 400, torch.rand(7, 2) * 200 + 20
        boxes, labels = torch.cat([corner, corner + size], 1), torch.randint(80, (7,))
        near, scores = torch.randint(7, (100,)), torch.rand(100).sort(descending=True).values
        found = yl.Detections(boxes[near] + torch.rand(100, 4) * 18 - 9, scores, labels[near])
        pairs.append((found, yl.Sample(np.empty(0), boxes, labels)))
        for box, label in zip(torch.cat([corner, size], 1).tolist(), labels.tolist(), strict=True):
            entry = {"id": len(truths) + 1, "image_id": image, "category_id": label}
            truths.append(entry | {"bbox": box, "area": box[2] * box[3], "iscrowd": 0})
        sizes = found.boxes[:, 2:] - found.boxes[:, :2]
        columns = [torch.full((100, 1), image), found.boxes[:, :2], sizes, scores[:, None]]
        rows.append(torch.cat([*columns, found.labels[:, None]], 1))
    results = []

    def peer() -> None:
        with contextlib.redirect_stdout(io.StringIO()):
            truth: Any = COCO()
            images, classes = ([{"id": i} for i in range(n)] for n in (5000, 80))
            truth.dataset = {"images": images, "categories": classes, "annotations": truths}
            truth.createIndex()
            run: Any = COCOeval(truth, truth.loadRes(torch.cat(rows).double().numpy()), "bbox")
            run.params.areaRng, run.params.maxDets = run.params.areaRng[:1], [100]  # as we do
            run.evaluate()
            run.accumulate()
        results.append(run.eval["precision"].mean())

    times = race(lambda: results.append(score(pairs, list(map(str, range(80)))).map), peer, 1)
    assert max(results) - min(results) < 0.001
    yield "mAP from 5,000 images' detections", *times


def figure(data: Path, scratch: Path) -> Iterator[Row]:
    if not hasattr(plotting, "feature_visualization"):
        print("This Ultralytics draws no feature maps: run `figure` with 8.3.", file=sys.stderr)
        return
    torch.save(yl.to_tensor(yl.letterbox(data / "photos/bus.jpg").image), x := scratch / "x.pt")
    yield "A figure of 32 feature maps", *race_apart(OUR_MAPS, PEER_MAPS, data, x, 1, 5)


def train_to_goal(
    data: yl.Dataset, val: yl.Dataset, size: int, folder: Path, seed: int
) -> tuple[float, float]:
    """Seconds until YOLOv8n, from nothing and on each side's defaults, first scores GOAL."""
    for split, samples in {"train": data, "val": val}.items():
        for kind in ("images", "labels"):
            (folder / kind / split).mkdir(parents=True)
        for number, sample in enumerate(samples):
            Image.fromarray(sample.image).save(folder / f"images/{split}/{number}.jpg", quality=95)
            corners = sample.boxes.view(-1, 2, 2) / torch.tensor(sample.image.shape[1::-1])
            table = [sample.labels[:, None], corners.mean(1), corners[:, 1] - corners[:, 0]]
            np.savetxt(folder / f"labels/{split}/{number}.txt", torch.cat(table, 1), "%g")
    layout = {"path": str(folder), "train": "images/train", "val": "images/val"}
    file = folder / "data.yaml"
    file.write_text(yaml.safe_dump(layout | {"names": list(data.names)}), encoding="utf-8")

    torch.set_num_threads(THREADS)
    torch.optim.AdamW([torch.zeros(1)])
    torch.manual_seed(seed)
    ours, began = math.inf, time.perf_counter()
    sets = [yl.read_dataset(file, part) for part in ("train", "val")]

    def watched(*arguments: Any) -> Any:
        nonlocal ours
        result = yl.evaluate(*arguments)
        if ours == math.inf and result.map50 >= GOAL:
            ours = time.perf_counter() - began
            raise KeyboardInterrupt  # as the stop button would
        return result

    with mock.patch.object(loop, "evaluate", watched):
        yl.train(yl.build("yolov8n"), *sets, size=size, seed=seed, progress=False)
    printed = subprocess.check_output(python(PEER_TRAINS, file, size, seed), text=True)
    answer = re.search(r"answer (\S+)", printed)
    return ours, float(answer[1]) if answer else math.inf


def scenes(_data: Path, scratch: Path) -> Iterator[Row]:
    sets = yl.scenes(1000, 128, seed=1), yl.scenes(100, 128, seed=2)
    runs = [train_to_goal(*sets, 128, scratch / f"scenes{seed}", seed) for seed in range(3)]
    print("Ours and the peer's seconds, by seed:", np.round(runs, 1).tolist(), file=sys.stderr)
    ours, peer = np.median(runs, axis=0)
    yield "Training to mAP50 0.60 on drawn scenes", ours, peer


def bccd(data: Path, scratch: Path) -> Iterator[Row]:
    sets = yl.read_dataset(data / "bccd", "train"), yl.read_dataset(data / "bccd", "val")
    yield "Training to mAP50 0.60 on BCCD", *train_to_goal(*sets, 320, scratch / "bccd", 0)


def main() -> None:
    jobs = {job.__name__: job for job in (start, photos, mean_ap, figure, scenes, bccd)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("jobs", nargs="*", help=f"any of {', '.join(jobs)} (default: all)")
    options = parser.parse_args()
    print("| Job | Ours | Peer | Ratio |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.jobs or jobs:
            for job, ours, peer in jobs[name](options.data.resolve(), Path(scratch)):
                print(f"| {job} | {ours:.3g} s | {peer:.3g} s | {peer / ours:.2f}× |", flush=True)


if __name__ == "__main__":
    main()
