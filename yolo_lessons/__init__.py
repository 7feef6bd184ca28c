"""YOLO, block by block: the code behind the course.

The public names are listed in `__init__.pyi`. Each is imported on first use, so that
`import yolo_lessons` and `yolo-lessons --help` do not wait for PyTorch.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

# Linux's malloc hands large blocks back to the system, so every pass through a network would
# fetch its memory anew, page by page. Once it has freed one block of this size, it keeps up to
# twice as much for reuse: see M_MMAP_THRESHOLD in `man mallopt`. The block is never touched.
bytes(32_000_000)
