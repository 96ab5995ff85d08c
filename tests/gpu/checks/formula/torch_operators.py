"""PyTorch's common operators, each with a way to draw its inputs. Each serves as both kernel and formula."""

import torch
import torch.nn.functional as F
from torch import nn


def gradients(function):
    def backward(*inputs):
        leaves = [one.detach().requires_grad_(one.is_floating_point()) for one in inputs]
        result = function(*leaves)
        weights = torch.linspace(-1, 2, result.numel(), device=result.device).sin().reshape(result.shape)
        return torch.autograd.grad(result, [one for one in leaves if one.requires_grad], weights.to(result.dtype))

    return backward


def rotary(x):
    angle = torch.outer(torch.arange(x.shape[0], device=x.device), 1e4 ** -(torch.arange(32, device=x.device) / 32))
    turned = torch.view_as_complex(x.float().reshape(len(x), -1, 2)) * torch.polar(torch.ones_like(angle), angle)
    return torch.view_as_real(turned).flatten(1).type_as(x)


def llama_norm(x, weight):
    wide = x.to(torch.float32)
    return weight * (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-6)).to(x.dtype)


def eager_attention(q, k, v):
    scores = q @ k.transpose(-1, -2) / 8
    scores.masked_fill_(torch.ones_like(scores, dtype=torch.bool).triu(1), -torch.inf)
    return scores.softmax(-1, dtype=torch.float32).to(q.dtype) @ v


def quantised(x):
    scale = x.abs().amax(-1, keepdim=True).float() / 127
    return (x / scale).round().clamp(-127, 127).to(torch.int8), scale


def operators(n):
    """By name: the function, and its inputs' shapes. A range stands for indices below its stop, n of them."""
    rows, heads, image = [(n, 4 * n + 8)], [(2, 4, n, 64)] * 3, [(2, 16, n // 4, n // 4)]
    affine, product = [*rows, (4 * n + 8,), (4 * n + 8,)], [(n, 8 * n), (8 * n, n + 8)]
    filters = [*image, (24, 16, 3, 3), (24,)]
    attend = F.scaled_dot_product_attention
    unary = "exp sin cos tanh sigmoid erf expm1 atan sinh reciprocal square relu".split()  # noqa: SIM905
    activations = "gelu silu softplus elu mish hardswish leaky_relu logsigmoid selu glu normalize".split()  # noqa: SIM905
    positive = "log", "log1p", "sqrt", "rsqrt"
    along_rows = "sum", "mean", "var", "std", "cumsum", "logsumexp", "softmax", "log_softmax", "amax", "argmax"
    return (
        {name: (getattr(torch, name), rows) for name in unary}
        | {name: (getattr(F, name), rows) for name in activations}
        | {name: (lambda x, name=name: getattr(x.abs() + 0.1, name)(), rows) for name in positive}
        | {name: (lambda x, name=name: getattr(x, name)(-1), rows) for name in along_rows}
        | {
            "gelu_tanh": (lambda x: F.gelu(x, approximate="tanh"), rows),
            "pow": (lambda x, y: x.abs() ** y.clamp(0, 3), rows * 2),
            "lerp": (lambda x, y: torch.lerp(x, y, 0.3), rows * 2),
            "addcmul": (lambda x, y, z: torch.addcmul(x, y, z, value=0.1), rows * 3),
            "sum_all": (torch.sum, rows),
            "sum_columns": (lambda x: x.sum(0), rows),
            "norm": (lambda x: x.norm(dim=-1), rows),
            "prod": (lambda x: (1 + x / 16).prod(-1), rows),
            "topk": (lambda x: (x * 1.1).topk(4).values, rows),
            "cosine": (F.cosine_similarity, rows * 2),
            "matmul": (torch.matmul, product),
            "long_matmul": (torch.matmul, [(8, 128 * n), (128 * n, 16)]),
            "matvec": (torch.mv, [(n, 8 * n), (8 * n,)]),
            "dot": (torch.dot, [(64 * n,)] * 2),
            "linear": (F.linear, [(3, n, 4 * n), (n, 4 * n), (n,)]),
            "baddbmm": (lambda c, a, b: torch.baddbmm(c, a, b, beta=0.5, alpha=0.3), [(4, n, n)] * 3),
            "einsum": (lambda q, k: torch.einsum("bhqd,bhkd->bhqk", q, k), heads[:2]),
            "conv1d": (F.conv1d, [(2, 16, 2 * n), (8, 16, 5)]),
            "conv2d": (lambda x, w, b: F.conv2d(x, w, b, padding=1), filters),
            "deep_conv2d": (lambda x, w: F.conv2d(x, w, padding=1), [(n // 16, n, 14, 14), (n, n, 3, 3)]),
            "depthwise": (lambda x, w: F.conv2d(x, w, groups=16, stride=2), [*image, (16, 1, 3, 3)]),
            "conv_transpose": (lambda x, w: F.conv_transpose2d(x, w, stride=2), [*image, (16, 8, 3, 3)]),
            "layer_norm": (lambda x, w, b: F.layer_norm(x, w.shape, w, b), affine),
            "rms_norm": (lambda x, w: F.rms_norm(x, w.shape, w, 1e-6), affine[:2]),
            "llama_norm": (llama_norm, affine[:2]),
            "group_norm": (lambda x, w, b: F.group_norm(x, 4, w, b), [*image, (16,), (16,)]),
            "batch_norm": (lambda x, w, b: F.batch_norm(x, None, None, w, b, True), [*image, (16,), (16,)]),
            "instance_norm": (F.instance_norm, image),
            "avg_pool": (lambda x: F.avg_pool2d(x, 3, 2, 1), image),
            "max_pool": (lambda x: F.max_pool2d(x, 2), image),
            "adaptive_pool": (lambda x: F.adaptive_avg_pool2d(x, 3), image),
            "bilinear": (lambda x: F.interpolate(x, scale_factor=1.5, mode="bilinear"), image),
            "nearest": (lambda x: F.interpolate(x, scale_factor=2), image),
            "attention": (attend, heads),
            "causal_attention": (lambda q, k, v: attend(q, k, v, is_causal=True), heads),
            "long_attention": (attend, [(1, 2, 16, 64), (1, 2, 16 * n, 64), (1, 2, 16 * n, 64)]),
            "biased_attention": (attend, [*heads, (n, n)]),
            "eager_attention": (eager_attention, heads),
            "rotary": (rotary, [(n, 64)]),
            "cross_entropy": (lambda x, t: F.cross_entropy(x, t, reduction="none"), [*rows, range(4 * n)]),
            "mean_cross_entropy": (F.cross_entropy, [*rows, range(4 * n)]),
            "mse_loss": (F.mse_loss, rows * 2),
            "bce_loss": (lambda x, y: F.binary_cross_entropy_with_logits(x, y.sigmoid(), reduction="none"), rows * 2),
            "embedding": (lambda table, i: F.embedding(i, table), [*rows, range(n)]),
            "index_add": (lambda x, i: x.new_zeros(n // 4, x.shape[1]).index_add_(0, i, x), [*rows, range(n // 4)]),
            "fft": (lambda x: torch.view_as_real(torch.fft.rfft(x.float())), rows),
            "quantise": (quantised, rows),
            "matmul_backward": (gradients(torch.matmul), product),
            "softmax_backward": (gradients(lambda x: x.softmax(-1)), rows),
            "gelu_backward": (gradients(F.gelu), rows),
            "silu_backward": (gradients(F.silu), rows),
            "layer_norm_backward": (gradients(lambda x, w, b: F.layer_norm(x, w.shape, w, b)), affine),
            "rms_norm_backward": (gradients(lambda x, w: F.rms_norm(x, w.shape, w, 1e-6)), affine[:2]),
            "conv2d_backward": (gradients(lambda x, w, b: F.conv2d(x, w, b, padding=1)), filters),
            "attention_backward": (gradients(attend), heads),
            "cross_entropy_backward": (gradients(F.cross_entropy), [*rows, range(4 * n)]),
            "embedding_backward": (gradients(lambda table, i: F.embedding(i, table)), [*rows, range(n // 4)]),
            "encoder_layer": (lambda: nn.TransformerEncoderLayer(64, 4, 128, batch_first=True).eval(), [(2, n, 64)]),
            "conv_block": (lambda: nn.Sequential(nn.Conv2d(16, 8, 3), nn.BatchNorm2d(8), nn.ReLU()).eval(), image),
            "mlp": (lambda: nn.Sequential(nn.Linear(64, n), nn.GELU(), nn.Linear(n, 64)), [(n, 64)]),
        }
    )  # fmt: skip


MODULES = ("encoder_layer", "conv_block", "mlp")


def draw(name, n, dtype, device):
    function, shapes = operators(n)[name]
    with torch.random.fork_rng([]):
        torch.manual_seed(len(name))
        inputs = [torch.randint(s.stop, (n,)) if isinstance(s, range) else torch.randn(s).to(dtype) for s in shapes]
        function = function().to(device, dtype) if name in MODULES else function
    return function, tuple(one.to(device) for one in inputs)
