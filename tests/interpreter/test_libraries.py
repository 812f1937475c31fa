"""A library is repaired with no caller in sight, and a caller on the GPU then works."""

import re
from textwrap import dedent

import pytest
from support.fixtures import fix
from support.programs import Backend, run_program

from placefix.model.settings import Settings

HEAD = "import numpy as np\nimport torch\n"
# What is between « and » is missing before the fix. The caller's `x` is a matrix on the GPU.
CASES = {
    "a constant of the file is moved elsewhere": """
        TABLE = torch.ones(3)
        def scaled(x: torch.Tensor):
            return x * TABLE.to(x.device)
        def tested(x: torch.Tensor):
            return torch.eye(3«, device=x.device») @ x
    """,
    "an indexed value gives its dtype": """
        def tested(x, rows=(0, 2)):
            for row in rows:
                x[row] = x[row] * 0.5
            return torch.tensor(np.ones(3), dtype=x.dtype«, device=x.device»)
    """,
    "an item's size is unpacked": """
        def interleave(parts):
            rows, columns = parts[0].size()
            whole = torch.zeros((rows, columns)«, device=parts[0].device»)
            return whole + parts[0]
        def tested(x):
            return interleave([x])
    """,
    "another function of the file trains": """
        def fit(loss):
            loss.backward()
        def tested(x: torch.Tensor):
            return torch.zeros(x.shape«, device=x.device»)
    """,
    "only another branch shows the tensor": """
        def tested(x):
            if x.ndim == 2:
                return torch.ones(3«, device=x.device»)
            return torch.ones_like(x)
    """,
    "each layer's call passes its arguments on": """
        class Layer(torch.nn.Module):
            def __call__(self, *inputs):
                return super().__call__(*inputs)
        class Inner(Layer):
            def forward(self, x, steps):
                return x.relu() + steps
        class Middle(Layer):
            def __init__(self):
                super().__init__()
                self.inner = Inner()
            def forward(self, x, steps):
                return self.inner(x, steps)
        class Outer(Layer):
            def __init__(self):
                super().__init__()
                self.middle = Middle()
            def forward(self, x, steps):
                return self.middle(x, steps)
        def tested(x: torch.Tensor):
            return Outer()(x, torch.arange(3«, device=x.device»))
    """,
    "it passes through two unseen callables": """
        def noised(x: torch.Tensor, first, second):
            steps = torch.arange(3«, device=x.device»)
            x = second(first(x), steps)
            return torch.cat([x, steps[None]])[1:]
        def tested(x: torch.Tensor):
            return noised(x, abs, lambda a, b: a)
    """,
    "a caller may have an array, on which the next line would crash": """
        def one_hot(labels: torch.Tensor):
            table = torch.zeros(3, 3«, device=labels.device»)
            return table.scatter_(1, labels.long(), 1)
        def tested(x: torch.Tensor, as_array=False):
            return one_hot(np.zeros((3, 3)) if as_array else x)
    """,
}
CALLER = """\
import torch
from lib.code import tested
x = torch.ones(3, 3, device="cuda")
print((tested(x) + x).sum().item())
"""


def library(text, keep):
    return {
        "lib/__init__.py": "",
        "lib/code.py": HEAD + re.sub("(?s)«(.*?)»", r"\1" if keep else "", dedent(text)),
    }


@pytest.mark.parametrize("text", CASES.values(), ids=list(CASES))
def test_the_factory_gets_its_device(text):
    before, after = library(text, keep=False), library(text, keep=True)
    assert fix(before, Settings())[0] == after
    assert run_program({**before, "main.py": CALLER}, Backend.SIMULATED).broke_device_rule
    assert run_program({**after, "main.py": CALLER}, Backend.SIMULATED).error is None


@pytest.mark.parametrize(
    "text",
    [
        """
        def sizes(x: torch.Tensor):
            size = torch.tensor(x.shape«, device=x.device»)
            gathered = [torch.zeros_like(size) for _ in range(2)]
            torch.distributed.all_gather(gathered, size)
        """,
        """
        def sizes(x: torch.Tensor, gathered):
            size = torch.tensor(x.shape)
            torch.distributed.all_gather(gathered, size)
        """,
        """
        def sizes(x: torch.Tensor, gloo):
            size = torch.tensor(x.shape)
            gathered = [torch.zeros(2, dtype=torch.long) for _ in range(2)]
            torch.distributed.all_gather(gathered, size, group=gloo)
        """,
        """
        def announce(x: torch.Tensor):
            torch.distributed.send(torch.tensor(x.shape), 1)
        """,
        """
        from torchaudio.functional import lfilter
        def energy(x: torch.Tensor, a, b):
            window = torch.hann_window(8«, device=x.device»)
            return lfilter(x, a, b) * window
        """,
        """
        def total(count: int):
            counts = torch.tensor([count])
            torch.distributed.all_reduce(counts)
        """,
        """
        def front(queue):
            length = queue.size()
            return torch.zeros(length)
        """,
        """
        import torchsummary
        device = "cuda" if torch.cuda.is_available() else "cpu"
        model = torch.nn.Linear(3, 1)«.to(device)»
        torchsummary.summary(model, (3,), device=device)
        """,
        """
        from torchvision import datasets
        model = torch.nn.Linear(28, 1).cuda()
        pictures = datasets.MNIST("data").data.float()«.cuda()»
        model(pictures)
        """,
        """
        import torchvision
        features = torchvision.models.vgg16().cuda().features
        for picture, mask in torch.utils.data.DataLoader(pairs):
            mask = mask.cuda()«
            picture = picture.cuda()»
            features[0](picture)
        """,
    ],
    ids=[
        "collective",
        "into the caller's list",
        "into a list on the host",
        "sent, which Gloo does only from the host",
        "torchaudio",
        "collective of numbers",
        "size of a queue",
        "torchsummary",
        "the tensors of MNIST",
        "a layer of torchvision's",
    ],
)
def test_code_that_cannot_run_here_gets_exactly_these_edits(text):
    assert fix(library(text, keep=False), Settings())[0] == library(text, keep=True)
