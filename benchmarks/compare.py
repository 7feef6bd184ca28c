"""Time the package beside Ultralytics and pycocotools, interleaved, on the same torch build.

python benchmarks/compare.py DATA [JOB ...]

Run it in an environment that has this package, ultralytics and pycocotools. DATA holds
weights/yolov8n-signs.pt, photos/bus.jpg, coco128/, street-signs/ and bccd/.
"""

import argparse
import contextlib
import io
import os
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
from ultralytics import YOLO
from ultralytics.utils import plotting

import yolo_lessons as yl
from yolo_lessons.training import loop
from yolo_lessons.training.metrics import score

THREADS = 2
WEIGHTS = "weights/yolov8n-signs.pt"
GOAL = 0.60  # the mAP50 to train to
Row = tuple[str, float, float]  # the job, our seconds, the peer's
OURS = """import yolo_lessons as yl
model = yl.AutoShape({}(yl.load(weights).to(yl.device())))
detect = lambda path: model(sorted(path.iterdir()) if path.is_dir() else path)"""
PEER = """from ultralytics import YOLO
model = YOLO(weights)
detect = lambda path: model(path, imgsz=640, iou=0.45)"""
SERVE = f"""import torch
for line in sys.stdin:
    torch.set_num_threads({THREADS})
    detect(Path(line.strip()))
    print("done", flush=True)"""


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


@contextlib.contextmanager
def worker(setup: str, weights: Path) -> Iterator[Callable[[Path], None]]:
    """A process that stays up and detects on demand, so that the sides share no memory."""
    code = f"import sys; from pathlib import Path; weights = sys.argv[1]\n{setup}\n{SERVE}"
    options: Any = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", code, weights], **options) as process:

        def ask(source: Path) -> None:
            print(source, file=process.stdin, flush=True)
            assert process.stdout and process.stdout.readline() == "done\n"

        yield ask


def photos(data: Path, scratch: Path) -> Iterator[Row]:
    bus, large, folder = data / "photos/bus.jpg", scratch / "large.jpg", scratch / "mixed"
    Image.open(bus).resize((3000, 4000)).save(large, quality=92)
    folder.mkdir()
    for place, count in [("coco128", 60), ("street-signs/phone", 20), ("street-signs/dashcam", 20)]:
        for file in sorted((data / place).rglob("*.jpg"))[:count]:
            shutil.copy(file, folder)
    for job, fuse, source, calls, rounds in [
        ("1 MP JPEG to boxes", "yl.fuse", bus, 10, 15),
        ("The same without `yl.fuse`", "", bus, 10, 15),
        ("12 MP JPEG to boxes", "yl.fuse", large, 5, 10),
        ("A folder of 100 mixed photos", "yl.fuse", folder, 1, 5),
    ]:
        with (
            worker(OURS.format(fuse), data / WEIGHTS) as ours,
            worker(PEER, data / WEIGHTS) as peer,
        ):
            turns = [partial(repeat, ask, source, calls) for ask in (ours, peer)]
            mine, theirs = race(turns[0], turns[1], rounds)
        yield job, mine / calls, theirs / calls


def repeat(ask: Callable[[Path], None], source: Path, calls: int) -> None:
    for _ in range(calls):
        ask(source)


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
    model, x = yl.load(data / WEIGHTS), yl.to_tensor(yl.letterbox(data / "photos/bus.jpg").image)

    def ours() -> None:
        yl.figures.feature_maps(model, x, model.model[4], count=32).save(scratch / "maps.png")

    def peer() -> None:
        maps = yl.probes.activation(model, x, model.model[4])
        plotting.feature_visualization(maps, "C2f", 4, n=32, save_dir=scratch)

    yield "A figure of 32 feature maps", *race(ours, peer, 3)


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

    def timed_hook(reached: list[float], value: float) -> bool:
        if value >= GOAL:
            reached.append(time.perf_counter() - began)
        return bool(reached)

    ours: list[float] = []
    torch.set_num_threads(THREADS)
    torch.optim.AdamW([torch.zeros(1)])  # the first optimiser imports much, whichever side it is on
    torch.manual_seed(seed)
    began, sets = time.perf_counter(), [yl.read_dataset(file, part) for part in ("train", "val")]

    def watched(*arguments: Any) -> Any:
        result = yl.evaluate(*arguments)
        if not ours and timed_hook(ours, result.map50):
            raise KeyboardInterrupt  # as the stop button would
        return result

    with mock.patch.object(loop, "evaluate", watched):
        yl.train(yl.build("yolov8n"), *sets, size=size, seed=seed, progress=False)

    theirs: list[float] = []
    began, peer = time.perf_counter(), YOLO("yolov8n.yaml")

    def after_epoch(trainer: Any) -> None:
        trainer.stop |= timed_hook(theirs, trainer.metrics["metrics/mAP50(B)"])

    peer.add_callback("on_train_start", lambda _: torch.set_num_threads(THREADS))
    peer.add_callback("on_fit_epoch_end", after_epoch)
    quiet = {"plots": False, "amp": False, "pretrained": False}  # the last two would download
    peer.train(data=file, imgsz=size, project=folder, seed=seed, **quiet)
    return min(ours, default=float("inf")), min(theirs, default=float("inf"))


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
