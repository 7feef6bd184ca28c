import copy

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import yolo_lessons as yl

widths, sides = st.integers(2, 12), st.integers(2, 11)


@given(k=st.sampled_from([1, 3, 5, 7]), d=st.integers(1, 3), height=sides, width=sides)
def test_autopad_is_pytorchs_same_padding_for_odd_kernels(k, d, height, width):
    x, weight = torch.rand(1, 1, height, width), torch.rand(1, 1, k, 3)
    ours = F.conv2d(x, weight, padding=yl.autopad((k, 3), d=d), dilation=d)
    torch.testing.assert_close(ours, F.conv2d(x, weight, padding="same", dilation=d))


def test_autopad_takes_numpy_integers_and_a_given_padding():
    assert yl.autopad(np.int64(5), d=np.int32(2)) == 4
    assert type(yl.autopad(np.int64(5))) is int
    assert yl.autopad(6, 2) == 2 and yl.autopad(3, 0) == 0
    assert yl.Conv(3, 4, np.int64(3))(torch.rand(1, 3, 5, 7)).shape == (1, 4, 5, 7)


@pytest.mark.parametrize(
    ("attempt", "cause"),
    [
        (lambda: yl.Focus(3, 8)(torch.rand(1, 3, 375, 500)), "even height and width.*375×500"),
        (lambda: yl.SPP(8, 8, (5, 8)), "odd"),
        (lambda: yl.SPPF(8, 8, 4), "odd"),
        (lambda: yl.SPPF(1, 8), "0 channels"),
        (lambda: yl.Bottleneck(1, 1), "0 channels"),
        (lambda: yl.C2f(8, 8, e=0.1), "0 channels"),
        (lambda: yl.Conv(3, 0), "at least 1 channel"),
        (lambda: yl.Classify(8, 4, k=2), "kernel 2"),
        (lambda: yl.Classify(8, 4, k=3, p=0), "kernel 3 with padding 0"),
        (lambda: yl.Conv(3, 8, act="relu"), "nn.ReLU"),
        (lambda: yl.Conv(3, 8, act=nn.ReLU), "nn.ReLU"),
        (lambda: yl.build("signs")(torch.rand(1, 3, 720, 1280)), "stride, 32.*720×1280"),
        (lambda: yl.build("signs")(torch.rand(3, 64, 64)), r"\(B, 3, H, W\)"),
    ],
)
def test_errors_name_the_cause(attempt, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        attempt()


def test_activations():
    x = torch.randn(2, 3, 4, 4)
    assert yl.Conv(3, 8, act=nn.ReLU())(x).min() == 0
    assert yl.Conv(3, 8, act=False)(x).min() < -1
    assert yl.Conv(3, 8).act is not yl.Conv(3, 8).act


def test_a_kernel_may_be_a_pair():
    pairs, plain = yl.Bottleneck(8, 8, k=((3, 3), (3, 3))), yl.Bottleneck(8, 8, k=(3, 3))
    plain.load_state_dict(pairs.state_dict())
    x = torch.rand(2, 8, 5, 7)
    assert torch.equal(pairs(x), plain(x))


BLOCKS = [yl.Conv, yl.Bottleneck, yl.BottleneckCSP, yl.C3, yl.C2, yl.C2f, yl.SPP, yl.SPPF, yl.Focus]


@given(kind=st.sampled_from(BLOCKS), c1=widths, c2=widths, height=sides, width=sides)
def test_output_shape_and_fusing(lived_in, kind, c1, c2, height, width):
    block, scale = lived_in(kind(c1, c2)).double(), 2 if kind is yl.Focus else 1
    x = torch.randn(2, c1, scale * height, scale * width, dtype=torch.float64)
    assert block(x).shape == (2, c2, height, width)
    torch.testing.assert_close(yl.fuse(block)(x), block(x), rtol=0, atol=1e-12)


def test_fusing_twice_changes_nothing_and_spares_the_original(lived_in):
    block = lived_in(yl.C3(8, 8)).train()
    before = copy.deepcopy(block.state_dict())
    once = yl.fuse(block)
    assert not any(isinstance(module, nn.BatchNorm2d) for module in once.modules())
    torch.testing.assert_close(yl.fuse(once).state_dict(), once.state_dict(), rtol=0, atol=0)
    torch.testing.assert_close(block.state_dict(), before, rtol=0, atol=0)
    assert block.training
    block(torch.rand(2, 8, 4, 4)).square().sum().backward()
    assert all(weight.grad is not None for weight in block.parameters())


@given(c1=widths, c2=widths, height=sides, width=sides)
def test_focus_is_a_6x6_convolution(c1, c2, height, width):
    focus, conv = yl.Focus(c1, c2, 3).double(), yl.Conv(c1, c2, 6, 2, 2).double()
    quarters = focus.conv.conv.weight.data.chunk(4, dim=1)
    for (row, column), quarter in zip([(0, 0), (1, 0), (0, 1), (1, 1)], quarters, strict=True):
        conv.conv.weight.data[..., row::2, column::2] = quarter
    x = torch.randn(2, c1, 2 * height, 2 * width, dtype=torch.float64)
    torch.testing.assert_close(focus(x), conv(x))


@given(k=st.sampled_from([3, 5]), height=st.integers(1, 20), width=st.integers(1, 20))
def test_sppf_is_spp(lived_in, k, height, width):
    spp, sppf = lived_in(yl.SPP(6, 4, (k, 2 * k - 1, 3 * k - 2))), yl.SPPF(6, 4, k).eval()
    sppf.load_state_dict(spp.state_dict())
    x = torch.randn(2, 6, height, width)
    assert torch.equal(spp(x), sppf(x))


def test_classify_is_a_linear_layer_on_the_channel_means():
    head, maps = yl.Classify(5, 3), [torch.rand(2, 2, 4, 6), torch.rand(2, 3, 1, 7)]
    means = torch.cat([each.flatten(2).mean(2) for each in maps], dim=1)
    torch.testing.assert_close(head(maps), means @ head.conv.weight.flatten(1).T)
    assert head(torch.rand(1, 5, 3, 3)).shape == (1, 3)
    assert yl.Flatten is nn.Flatten
