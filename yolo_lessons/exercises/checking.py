"""Compare an answer with the right one, and name its mistake by comparing it with wrong ones."""

import copy
import io
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext, redirect_stdout
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from .running import BLANK, CheckFailed, borrowed, checker, explain, reseed, without
from .values import brief, difference, plain

__all__ = ["Case", "CheckFailed", "checker", "compare", "compare_blocks", "randomised", "without"]

Mistakes = Mapping[str, Callable[..., Any]]  # what to tell the learner: code with that mistake


class Case:
    """The arguments of one call."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self.args, self.kwargs = args, kwargs

    def __str__(self) -> str:
        named = [f"{name}={brief(value)}" for name, value in self.kwargs.items()]
        return ", ".join([*map(brief, self.args), *named])


class Outcome(NamedTuple):
    value: Any
    error: Exception | None
    printed: str


def call(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    return function(*args, **kwargs)


def compare(
    answer: Any, right: Callable[..., Any], cases: Sequence[Case], mistakes: Mistakes,
    *, forbid: Sequence[Any] = (), observe: Callable[..., Any] = call, tolerance: float = 1e-4,
) -> None:  # fmt: skip
    """Fail unless `answer` does what `right` does in every case. Put the smallest cases first.

    The answer may not call `right`, nor anything in `forbid`, nor change its arguments.
    `observe(function, *arguments)` gives what is compared: by default, the function's result.
    """
    if not callable(answer):
        raise CheckFailed(f"Pass the function or class itself, not {brief(answer)}.")
    name = getattr(answer, "__name__", "your answer")
    expected = [attempt(right, case, observe) for case in cases]
    for outcome in expected:
        if outcome.error:
            raise CheckFailed(f"This check's own answer failed: {outcome.error!r}")
    actual = [attempt(answer, case, observe, (right, *forbid)) for case in cases]
    problems: dict[int, str] = {}
    for number, (want, got) in enumerate(zip(expected, actual, strict=True)):
        problem = explain(got.error, name) if got.error else None
        if problem and problem.endswith(BLANK) and not problems:
            raise CheckFailed(problem)
        if problem := problem or difference(want.value, got.value, tolerance):
            problems[number] = problem
    if problems:
        heading, number = diagnose(mistakes, cases, observe, actual, list(problems), tolerance)
        lines = [heading, "", f"{name}({cases[number]})", problems[number]]
        if printed := actual[number].printed:
            lines += ["Your code printed:", *printed.splitlines()[:10]]
        raise CheckFailed("\n".join(lines))


def diagnose(
    mistakes: Mistakes, cases: Sequence[Case], observe: Callable[..., Any],
    actual: list[Outcome], failed: list[int], tolerance: float,
) -> tuple[str, int]:  # fmt: skip
    """The message of the known mistake that acts most like the answer, and a case that shows it.

    Two mistakes together act like neither, so look for a failed case in which only one matters.
    """
    matches = {
        message: [
            alike(attempt(wrong, case, observe), got, tolerance)
            for case, got in zip(cases, actual, strict=True)
        ]
        for message, wrong in mistakes.items()
    }
    for number in [failed[0], *(later for later in failed[1:] if not actual[later].error)]:
        scores = {message: likeness(each, actual, number) for message, each in matches.items()}
        if any(scores.values()):
            return max(scores, key=scores.__getitem__), number
    return "Not right yet.", failed[0]


def attempt(
    function: Callable[..., Any], case: Case, observe: Callable[..., Any],
    forbid: Sequence[Any] = (),
) -> Outcome:  # fmt: skip
    """Call `function` on copies of the case's arguments, from the same seed each time."""
    args, kwargs = copy.deepcopy((case.args, case.kwargs))
    given = plain([args, kwargs])
    reseed()
    with without(*forbid) if forbid else nullcontext(), redirect_stdout(io.StringIO()) as printed:
        try:
            value = observe(function, *args, **kwargs)
        except Exception as error:
            return Outcome(None, error, printed.getvalue())
    if difference(given, plain([args, kwargs]), 0):
        return Outcome(None, changed_input(), printed.getvalue())
    return Outcome(plain(value), None, printed.getvalue())


def changed_input() -> CheckFailed:
    return CheckFailed(
        "Your code changes its input, which the caller may still need. "
        "Avoid in-place steps such as `+=`, or work on a copy."
    )


def alike(a: Outcome, b: Outcome, tolerance: float) -> bool:
    if a.error or b.error:
        both_ours = isinstance(a.error, CheckFailed)
        return type(a.error) is type(b.error) and (not both_ours or str(a.error) == str(b.error))
    return not difference(a.value, b.value, tolerance)


def likeness(matches: list[bool], actual: list[Outcome], failed: int) -> int:
    """In how many cases the answer acts like a known mistake. 0 if that could be chance."""
    value, error, _ = actual[failed]
    if isinstance(error, CheckFailed) or is_telling(value):
        return sum(matches) if matches[failed] else 0  # there may be a second mistake elsewhere
    return len(matches) if all(matches) and not all(each.error for each in actual) else 0


def is_telling(value: Any) -> bool:
    """Whether it holds so many different fractions that it cannot match by chance."""
    if isinstance(value, dict | list):
        return any(map(is_telling, value.values() if isinstance(value, dict) else value))
    return isinstance(value, Tensor) and len(value.frac().nan_to_num().unique()) > 8


def compare_blocks(
    answer: Any, right: type[nn.Module], cases: Sequence[Case], mistakes: Mistakes,
    *, sizes: Sequence[tuple[int, int]] = ((5, 7), (10, 6)), forbid: Sequence[Any] = (),
) -> None:  # fmt: skip
    """`compare` for a class of modules. A case holds constructor arguments, `c1` first.

    Each block gets the same random weights, by child name, and inputs of each (height, width) in
    `sizes`. Its outputs in both modes, its gradient and its running statistics are compared.
    """
    if isinstance(answer, nn.Module):
        raise CheckFailed("Pass the class itself, without brackets or arguments.")
    for ready_made in (right, *forbid):
        if ready_made in getattr(answer, "__mro__", ()):
            raise borrowed(ready_made.__name__)
    donors = {str(case): randomised(right(*case.args, **case.kwargs)) for case in cases}

    def observe(build: Callable[..., nn.Module], *args: Any, **kwargs: Any) -> dict[str, Any]:
        donor, block = donors[str(Case(*args, **kwargs))], build(*args, **kwargs)
        load_by_name(block, donor.state_dict())
        check_batch_norms(block, donor)
        block.cpu()
        reseed()
        seen: dict[str, Any] = {}
        for size in sizes:
            x = torch.randn(2, args[0], *size)
            with torch.no_grad():
                y = block.eval()(given := x.clone())
            if not isinstance(y, Tensor):
                raise CheckFailed(f"`forward` should return a tensor, but gave {brief(y)}.")
            if not torch.equal(x, given):
                raise changed_input()
            seen[f"Output in eval mode for an input of {tuple(x.shape)}"] = y
        y = seen["Output in train mode"] = block.train()(x.requires_grad_().clone())
        if y.requires_grad:
            y.backward(torch.randn(y.shape).to(y))
        seen["Gradient at the input"] = torch.zeros_like(x) if x.grad is None else x.grad
        idle = (key for key, weight in block.named_parameters() if weight.grad is None)
        seen = {"Weight with no gradient, as it is unused or detached": next(idle, "none")} | seen
        after = block.state_dict()
        return seen | {f"{key} after one batch": after[key] for key in after if "running" in key}

    compare(answer, right, cases, mistakes, forbid=forbid, observe=observe, tolerance=5e-4)


def check_batch_norms(block: nn.Module, donor: nn.Module) -> None:
    """Settings that no state dict holds. Read directly, they are found beside any other mistake."""
    own = dict(block.named_modules())
    for name, bn in donor.named_modules():
        if isinstance(bn, nn.BatchNorm2d) and isinstance(mine := own.get(name), nn.BatchNorm2d):
            want, got = (f"eps={each.eps:g}, momentum={each.momentum}" for each in (bn, mine))
            if want != got:
                raise CheckFailed(f"`{name}` should have {want}, but yours has {got}.")


def load_by_name(block: Any, weights: Mapping[str, Tensor]) -> None:
    """Copy `weights` into `block`, or say which child does not fit them."""
    if not isinstance(block, nn.Module):
        raise CheckFailed(f"A block must be an nn.Module, but this is {brief(block)}.")
    own = block.state_dict()
    if missing := [name for name in weights if name not in own]:
        children, child = dict(block.named_children()), missing[0].partition(".")[0]
        advice = (
            f"`{child}` is the right name, but it is built wrongly: {brief(children[child])}."
            if child in children
            else f"Its children: {', '.join(children) or 'none'}. Use the exercise's names, each "
            "after `self.`; modules in a plain list do not count."
        )
        raise CheckFailed(
            f"Trained weights load by name, and your block has no `{missing[0]}`. {advice}"
        )
    if extra := [name for name in own if name not in weights]:
        raise CheckFailed(f"Your block has a `{extra[0]}`, for which there is no trained weight.")
    for name, weight in weights.items():
        if own[name].shape != weight.shape:
            raise CheckFailed(
                f"`{name}` should have shape {tuple(weight.shape)}, but yours has "
                f"{tuple(own[name].shape)}. A kernel is (out, in / groups, height, width)."
            )
    block.load_state_dict(weights)


@torch.no_grad()
def randomised(module: nn.Module) -> Any:
    """`module` in eval mode, with BatchNorms that are far from the identity, as after training."""
    for bn in module.modules():
        if isinstance(bn, nn.BatchNorm2d):
            assert bn.running_mean is not None and bn.running_var is not None
            bn.running_mean.uniform_(-0.5, 0.5)
            bn.running_var.uniform_(0.05, 0.6)  # small enough for eps to matter
            bn.weight.uniform_(0.5, 1.2)
            bn.bias.uniform_(-0.5, 0.5)
    return module.eval()


def slipped(right: Callable[..., Any], slips: dict[str, str]) -> dict[str, Callable[..., Any]]:
    """Mistakes for `compare`: for each message, `right` with that `slip` argument."""
    return {message: partial(right, slip=slip) for message, slip in slips.items()}


def with_forward(kind: type[nn.Module], forward: Callable[[Any, Tensor], Tensor]) -> Any:
    """A builder of blocks of this kind that have another forward pass."""

    def build(*args: Any, **kwargs: Any) -> nn.Module:
        block = kind(*args, **kwargs)
        block.forward = partial(forward, block)  # type: ignore[method-assign]
        return block

    return build
