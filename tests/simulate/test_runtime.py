"""What programs see of the simulated machine."""

from textwrap import dedent

from support.programs import Backend, assert_same_numbers, run_program

TRAINING = """
    import torch
    from torch import nn

    device = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    model = nn.Sequential(nn.Linear(4, 8), nn.Dropout(), nn.Linear(8, 1)).to(device)
    optimizer = torch.optim.AdamW(model.parameters())
    scaler = torch.amp.GradScaler(device.type)
    compiled = torch.compile(model, backend="eager")
    for batch in torch.utils.data.DataLoader(torch.randn(12, 4), 4, shuffle=True, num_workers=1):
        with torch.autocast(device.type, enabled=device.type != "cpu"):
            loss = compiled(batch.to(device)).square().mean()
        optimizer.zero_grad()
        scaler.scale(loss).backward()
        scaler.unscale_(optimizer)
        nn.utils.clip_grad_norm_(model.parameters(), 0.1)
        scaler.step(optimizer)
        scaler.update()
        print(loss, model[0].bias)
"""


def run(program, backend=Backend.SIMULATED):
    return run_program({"main.py": dedent(program)}, backend)


def output_of(program, backend=Backend.SIMULATED):
    result = run(program, backend)
    assert result.error is None, result.error
    return result.output.splitlines()


def test_training_gives_the_numbers_of_the_cpu():
    on_cpu = run(TRAINING, Backend.CPU)
    for backend in (Backend.SIMULATED, Backend.OTHER_ACCELERATOR):
        result = run(TRAINING, backend)
        assert result.error is None, result.error
        assert result.device_operations > 0
        assert_same_numbers(result, on_cpu)


def test_a_tensor_shows_its_device():
    program = """
        import torch
        x = torch.ones(1).cuda()
        print(x, f"{x}", f"{x[0]:.1f}", x.type(), x.get_device(), x.is_cuda, x.is_cpu, sep="\\n")
        print(isinstance(x, torch.cuda.FloatTensor), isinstance(x, torch.FloatTensor))
    """
    shown = "tensor([1.], device='cuda:0')"
    facts = ["1.0", "torch.cuda.FloatTensor", "0", "True", "False", "True False"]
    assert output_of(program) == [shown, shown, *facts]


def test_the_default_device_can_be_set():
    program = """
        import torch
        torch.set_default_device("cuda")
        print(torch.ones(1).device, torch.nn.Linear(1, 1).bias.device, torch.get_default_device())
        torch.set_default_device(None)
        print(torch.ones(1).device)
        torch.set_default_tensor_type(torch.cuda.FloatTensor)
        print(torch.ones(1).device, torch.Tensor([1]).device, torch.FloatTensor([1]).device)
    """
    assert output_of(program) == ["cuda:0 cuda:0 cuda:0", "cpu", "cuda:0 cuda:0 cpu"]


def test_another_accelerator_is_not_cuda():
    program = """
        import torch
        x = torch.ones(1).to(torch.accelerator.current_accelerator())
        print(torch.cuda.is_available(), x.device, x.is_cuda)
        x.cuda()
    """
    result = run(program, Backend.OTHER_ACCELERATOR)
    assert result.output == "False xpu:0 False\n"
    assert "Torch not compiled with CUDA" in result.error


def test_fx_traces_a_device_that_is_taken_from_an_input():
    program = """
        import torch

        def pad(x):
            return x + torch.ones(2, device=x.device) + torch.ones(2).to(x.device)

        print(torch.fx.symbolic_trace(pad)(torch.ones(2).cuda()).device)
    """
    assert output_of(program) == ["cuda:0"]


def test_torchscript_is_compiled_and_then_checked_as_python():
    program = """
        import torch

        @torch.jit.script
        def pad(x{}):
            return x + torch.ones(2{})

        print(pad(torch.ones(2).cuda()).device)
    """
    assert output_of(program.format("", ", device=x.device")) == ["cuda:0"]
    assert run(program.format("", "")).broke_device_rule
    rejected = run(program.format(", device=None", ", device=device"))
    assert "Arguments for call are not valid" in rejected.error
