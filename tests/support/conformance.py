"""Small operations, each with CUDA's verdict: the side of the result, or "error".

In the table `d` is a 3x3 tensor on the GPU and `h` one on the host; `d0`, `h0` are 0-dim; `di`,
`hi` are index vectors; `dm`, `hm` are masks. A row's last statement gives its result.

As a script it prints the verdicts that the simulator gives, and needs only torch and numpy.
"""

import copy
import gc
import io
import json
import pickle
import re
import sys
import threading
import warnings
from contextlib import suppress
from itertools import filterfalse

TABLE = """
error d + h
error h * d
cuda  d + h0
cuda  h0 * d
cuda  d0 + h0
error h + d0
cuda  d.add_(h0)
error h0.add_(d0)
error h0 += d0
error h += d
error d @ h
error d == h
error torch.add(d, d, out=h)
cuda  torch.where(dm, d, h0)
error torch.where(hm, d, d)
cuda  d.masked_fill(dm, h0)
error d.masked_fill(hm, 0)
error d.masked_fill(hm[0, 0], 0)
cpu   h.index_fill(0, hi, d0)
error d.clamp(max=h0)
error d.clamp_(h0, h0)
cuda  d.clamp(0, h0)
cpu   h.clamp(min=d0, max=1.0)
cuda  torch.max(d, h0)
error torch.max(d, h[0, :1])
cuda  d.lerp(d, h0)
error d.lerp(h0, 0.5)
cuda  d.addcmul(d, h0)
error d.addcmul(h0, d)
cuda  d.scatter(0, di[None], value=h0)
cuda  d.addmm(d, d, alpha=h0)
cpu   h.add(h, alpha=d0)
error torch.equal(d, h)
error torch.allclose(d, h)
error torch.einsum("ij,jk", d, h)
error torch.cat([d, h])
error torch.cat([torch.empty(0), d])
error torch.stack([d0, h0])
error torch.meshgrid(di, hi, indexing="ij")
cuda  torch.broadcast_tensors(d, h0)[0]
cpu   torch.broadcast_tensors(d, h0)[1]
cuda  d[hi]
cuda  d[hm]
cuda  d[di, hi]
error h[di]
error h[dm]
error h[:, di]
cpu   h[di[0]]
cpu   h[: di[1]]
error d.index_select(0, hi)
error d.gather(0, hi[None])
error d.scatter(0, hi[None], 1.0)
error d.index_add(0, hi, d)
error d.repeat_interleave(hi, 0)
cuda  d[0] = h[0]; d
cpu   h[:2] = d[:2]; h
cuda  d[hi] = d.clone(); d
cuda  d[di] = h0; d
error d[di] = h
error d[[0, 1]] = h[:2]
cpu   h[di] = 1; h
cpu   h[dm] = 0; h
cpu   h[di] = h.clone(); h
error h[di] = d
error h[di] += 1
error h[hi] = d
cuda  d.index_put_((hi,), d.clone())
cuda  d.copy_(h)
cpu   h.copy_(d)
cpu   h.fill_(d0)
cpu   h.view_as(d)
cuda  d.expand_as(h)
cpu   h.repeat(di[1], 1)
cpu   h.topk(di[1]).values
cuda  d.max(0).indices
cuda  d.T
cuda  d.data
cuda  d.detach()[0]
cuda  next(iter(d))
cuda  h.to("cuda")
cuda  h.to(0)
cuda  h.to(device="cuda:0", dtype=torch.half)
cuda  h.to(d)
cpu   d.to(h)
cuda  d.to(torch.double)
cuda  d.to(float)
cuda  h.type_as(d)
cpu   h.cuda(); h
cuda  d.cpu(); d
meta  d.to("meta")
cpu   d.type(torch.LongTensor)
cuda  d.type(torch.long)
cuda  h.type(torch.cuda.FloatTensor)
cuda  h.type(d.type())
cuda  torch.cuda.LongTensor([1])
cpu   torch.FloatTensor(2, 2)
error torch.FloatTensor(d)
error torch.FloatTensor([1.0]) + d
error torch.Tensor([1.0]) + d
error torch.from_numpy(np.ones(3, "float32")) + d
cuda  torch.Tensor(d)
cuda  torch.zeros_like(d)
cpu   torch.zeros_like(d, device="cpu")
cuda  torch.ones_like(h, device=d.device)
cuda  d.new_zeros(2)
cuda  d.new_tensor(h)
cuda  d.new([1.0])
cpu   torch.zeros(di[1])
cpu   torch.arange(di[2])
cpu   torch.full((2,), d0)
cpu   torch.tensor([d0, d0])
cuda  torch.tensor(d)
cuda  torch.as_tensor(d)
cuda  torch.as_tensor(h, device="cuda")
cpu   torch.as_tensor(h, device="cuda"); h
cuda  torch.normal(0.0, 1.0, (2,), device="cuda")
error torch.normal(0.0, 1.0, (3,)) + d
cuda  under(torch.device("cuda"), lambda: torch.ones(2))
cpu   under(torch.device("cuda"), lambda: torch.ones(2, device="cpu"))
cpu   under(torch.device("cuda"), lambda: torch.zeros_like(h))
cuda  under(torch.device("cuda"), lambda: nn.Linear(1, 1).weight)
error d.numpy()
error np.asarray(d)
error np.mean([d0, d0])
cpu   torch.from_numpy(d.numpy(force=True))
cpu   torch.tensor(d.tolist())
error d.pin_memory()
cpu   h.pin_memory()
error d.apply_(abs)
error d.tensor_split(di[1:])
cuda  d.tensor_split(hi[1:])[0]
error torch.rand(2, device="cuda", generator=torch.Generator())
error torch.rand(2, generator=torch.Generator("cuda"))
error d.normal_(generator=torch.Generator())
cuda  torch.rand(2, device="cuda", generator=torch.Generator("cuda"))
error torch.set_rng_state(torch.get_rng_state().cuda())
error torch.cuda.set_rng_state(torch.cuda.get_rng_state().cuda())
error h.to(h.get_device())
cuda  copy.deepcopy(d)
cuda  pickle.loads(pickle.dumps(d))
cuda  reloaded(d)
cuda  x = reloaded(d); gc.collect(); x
cuda  reloaded(d); gc.collect(); d
cpu   reloaded(d, map_location="cpu")
cuda  reloaded(h, map_location="cuda")
cpu   reloaded(d, map_location=lambda storage, tag: storage)
cuda  reloaded(h, map_location=lambda storage, tag: storage.cuda())
error reloaded(h) + d
error nn.Linear(3, 3)(d)
error nn.Linear(3, 3).cuda()(h)
cuda  nn.Linear(3, 3).to(d)(d)
cuda  nn.Linear(3, 3).to(0)(d)
cuda  nn.Linear(3, 3, device="cuda")(d)
cuda  copy.deepcopy(nn.Linear(3, 3).cuda())(d)
cuda  nn.DataParallel(nn.Linear(3, 3))(h)
cuda  nn.LazyLinear(3).cuda()(d)
cuda  nn.LazyBatchNorm1d().cuda()(d)
cuda  under(torch.autocast("cuda"), lambda: nn.Linear(3, 3).cuda()(d.half()))
cuda  torch.func.jvp(torch.sin, (d,), (d,))[1]
cuda  d.record_stream(torch.cuda.Stream()); d
error nn.BatchNorm1d(3, affine=False)(d)
error nn.Embedding(3, 2).cuda()(hi)
error nn.Embedding(3, 2).cuda()(hi[0])
error nn.GRU(3, 3).cuda()(d[None], h[None])
cuda  nn.LSTM(3, 3).cuda()(d)[1][0]
error F.cross_entropy(d, hi)
error F.cross_entropy(d, di, weight=h[0])
error F.scaled_dot_product_attention(d[None], d[None], d[None], attn_mask=hm)
error F.mse_loss(d0, h0)
cuda  F.l1_loss(d0, h0)
cuda  F.binary_cross_entropy_with_logits(d, d, pos_weight=h0)
cuda  nn.TransformerEncoderLayer(3, 1, 4).cuda()(d[:, None], h, is_causal=True)
error nn.TransformerEncoderLayer(3, 1, 4).cuda()(d[:, None], h)
cuda  F.one_hot(di, 3)
cuda  F.ctc_loss(d[:, None].log_softmax(2), di[None, 1:], hi[2:] + 1, hi[2:])
cuda  rnn.pad_sequence([d, h])
error rnn.pack_padded_sequence(d, di + 1, enforce_sorted=False)
cpu   rnn.pack_padded_sequence(d, hi + 1, enforce_sorted=False).batch_sizes
cuda  rnn.pad_packed_sequence(nn.GRU(3, 3).cuda()(rnn.pack_sequence([d]))[0])[0]
cpu   rnn.pad_packed_sequence(rnn.pack_sequence([d, d], enforce_sorted=False))[1]
error torch.distributions.Normal(h, h).log_prob(d)
cuda  torch.distributions.Normal(0.0, 1.0).log_prob(d)
cuda  torch.distributions.Categorical(logits=d).sample()
cuda  torch.sparse.mm(h.to_sparse().cuda(), d)
error torch.sparse.mm(h.to_sparse(), d)
cuda  torch.sparse_coo_tensor(di[None], d[0])
error torch.sparse_coo_tensor(hi[None], d[0], (3,))
cuda  torch.vmap(lambda row: row + d[0])(d)
error torch.vmap(lambda row: row + h[0])(d)
cuda  torch._foreach_add([h, d], [h, d])[1]
error torch._foreach_add_([d], [h])
cuda  d.requires_grad_().sum().backward(); d.grad
cpu   h.requires_grad_().cuda().sum().backward(); h.grad
cuda  torch.autograd.grad(d.requires_grad_().sum(), d)[0]
error (d.requires_grad_() * 2).backward(h)
error d.grad = h
error d.requires_grad_().register_hook(lambda grad: grad * h + d); d.sum().backward()
cuda  scaled_in_backward(d, lambda grad: grad * torch.ones(3, device=grad.device))
error scaled_in_backward(d, lambda grad: grad * torch.ones(3))
error scaled_in_backward(d, lambda grad: torch.ones(3, 3))
cuda  checkpointed(d, lambda x: x.sin() * torch.ones(3, device="cuda"))
cuda  under(torch.autograd.graph.save_on_cpu(True), lambda: d.requires_grad_().sin())
cuda  in_thread(lambda: torch.ones(1, device="cuda"))
cuda  torch.jit.trace(lambda x: x + 1, d)(d)
cuda  torch.jit.script(nn.Linear(3, 3)).cuda()(d)
error torch.jit.script(nn.Linear(3, 3))(d)
"""

ROWS = {line[6:]: line[:5].strip() for line in TABLE.strip().splitlines()}
# Any other failure is a mistake in the row, not a verdict.
DEVICE_ERROR = re.compile(r"device|cuda|cpu|RNG state", re.IGNORECASE)
BEYOND_FAKE_TENSOR = re.compile(
    r"nn\.|grad|backward|checkpoint|reloaded|np\.|numpy|Tensor|Generator"
    r"|rng|pickle|jit|thread|jvp|Stream"
)


def under(context, function):
    with context:
        return function()


def in_thread(function):
    results = []
    thread = threading.Thread(target=lambda: results.append(function()))
    thread.start()
    thread.join()
    return results[0]


def namespace():
    import numpy as np
    import torch
    from torch.utils.checkpoint import checkpoint

    def reloaded(tensor, **options):
        file = io.BytesIO()
        torch.save(tensor, file)
        return torch.load(io.BytesIO(file.getvalue()), **options)

    def gradient(x, function):
        function(x.requires_grad_()).sum().backward()
        return x.grad

    def scaled_in_backward(x, rule):
        class Custom(torch.autograd.Function):
            forward = staticmethod(lambda context, x: x * 2)
            backward = staticmethod(lambda context, grad: rule(grad))

        return gradient(x, Custom.apply)

    def checkpointed(x, function):
        return gradient(x, lambda x: checkpoint(function, x, use_reentrant=False))

    names = {
        "__name__": "row",
        "torch": torch,
        "np": np,
        "nn": torch.nn,
        "copy": copy,
        "pickle": pickle,
    }
    names |= {"gc": gc, "F": torch.nn.functional, "rnn": torch.nn.utils.rnn}
    for helper in (under, in_thread, reloaded, scaled_in_backward, checkpointed):
        names[helper.__name__] = helper
    for side, device in (("d", "cuda"), ("h", "cpu")):
        names[side] = torch.ones(3, 3, device=device)
        names[f"{side}0"] = torch.ones((), device=device)
        names[f"{side}i"] = torch.arange(3, device=device)
        names[f"{side}m"] = torch.eye(3, dtype=torch.bool, device=device)
    return names


def side_of_result(row):
    names = namespace()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        exec(row if ROWS[row] == "error" else re.sub(r"^(.*; )?", r"\1result = ", row), names)
    return names["result"].device.type if "result" in names else "no error"


def verdict(row):
    try:
        return side_of_result(row)
    except (RuntimeError, TypeError) as error:
        return "error" if DEVICE_ERROR.search(str(error)) else repr(error)


def fake_tensor_verdicts():
    """FakeTensor has no data and no driver, so it has no opinion on many rows."""
    from torch._subclasses.fake_tensor import FakeTensorDeviceMismatchError, FakeTensorMode

    opinions = {}
    for row in filterfalse(BEYOND_FAKE_TENSOR.search, ROWS):
        with FakeTensorMode(), suppress(Exception):
            try:
                opinions[row] = side_of_result(row)
            except FakeTensorDeviceMismatchError:
                opinions[row] = "error"
    return opinions


def verdicts(simulated):
    if simulated:
        from placefix.simulate.install import install

        install()
    return {row: verdict(row) for row in ROWS}


if __name__ == "__main__":
    json.dump(verdicts(simulated=True), sys.stdout)
