"""What the interpreter infers, stated beside the code. `Tensor[2]` has two dimensions."""

from support.reveal import assert_reveals, rules_that_fire


def test_factories_and_moves():
    assert_reveals("""
        x = torch.zeros(2, 3)
        reveal(x)  # Tensor[2] on host (Factory)
        reveal(torch.from_numpy(np.ones(2)))  # Tensor[1+] on host (Conversion)
        reveal(x.cuda())  # Tensor[2] on cuda
        reveal(x.to("mps").cpu())  # Tensor[2] on host (Deliberate)
        reveal(x.to(torch.float16))  # Tensor[2] on host (Factory)
        reveal(x.cuda().new_zeros(4))  # Tensor[1] on cuda
        with torch.device("cuda"):
            reveal(torch.eye(2))  # Tensor[2] on cuda
    """)


def test_a_gpu_is_taken_to_be_there():
    assert_reveals("""
        reveal(torch.device("cuda" if torch.cuda.is_available() else "cpu"))  # Device on cuda
        if not torch.cuda.is_available():
            reveal(1)  # unreachable
    """)


def test_operations_follow_their_records():
    assert_reveals("""
        x = torch.ones(2, 3, device="cuda")
        reveal(x.sum())  # Tensor[0] on cuda
        reveal(x.sum(dim=0))  # Tensor[1] on cuda
        reveal(x[0, :, None])  # Tensor[2] on cuda
        reveal(x.max(1))  # [Tensor[1] on cuda, ...]
        reveal(x * torch.tensor(2.0))  # Tensor[2] on cuda
        reveal(x.size(0))  # number
        reveal(x.cpu().numpy())  # numpy array
    """)


def test_paths_keep_what_else_a_value_may_be():
    assert_reveals("""
        mask = torch.ones(2).cuda() if sys.argv[1] else None
        reveal(mask)  # Tensor[1] on cuda or None
        total = 0
        for _ in sys.argv:
            total += torch.ones(()).cuda()
            last = torch.ones(2)
        reveal(total)  # Tensor[0] on cuda or a number
        reveal(last)  # Tensor[1] on host (Factory)
    """)


def test_a_move_reaches_registered_layers_only():
    assert_reveals("""
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.head = nn.Linear(2, 2)
                self.spare = [nn.Linear(2, 2)]
                self.table = torch.ones(2)
                self.register_buffer("mask", torch.ones(2))

        net = Net().cuda()
        reveal(net.head)  # Model on cuda
        reveal(net.spare[0])  # Model on host (Weights)
        reveal(net.table)  # Tensor[1] on host (Attribute)
        reveal(net.mask)  # Tensor[1+] on cuda
    """)


def test_each_call_is_followed_with_its_own_arguments():
    assert_reveals("""
        def double(x):
            reveal(x)  # Tensor[1] on cuda | Tensor[1] on host (Argument) | 3
            return x * 2

        double(torch.ones(2).cuda()), double(torch.ones(2)), double(3)
    """)


def test_an_uncalled_function_is_run_on_arguments_that_could_be_anywhere():
    assert_reveals("""
        def shift(x: torch.Tensor, size: int, other):
            reveal(x)  # Tensor on any
            reveal(size)  # number
            reveal(other)  # Unknown on any
    """)


def test_batches():
    assert_reveals("""
        rows = torch.utils.data.TensorDataset(torch.ones(4, 2), torch.ones(4))
        for batch in torch.utils.data.DataLoader(rows):
            reveal(batch)  # (Tensor[1+] on host (Batch), Tensor[1+] on host (Batch))
        for x, y in unknown_loader:
            reveal(y)  # Unknown[1+] on host (Part)
            x = x.cuda()
    """)


def test_a_trainer_moves_a_lightning_module_and_its_batches():
    source = """
        import lightning

        class Net(lightning.LightningModule):
            def training_step(self, batch, index):
                x, y = batch
                np.mean(x.detach().numpy())
                return nn.functional.mse_loss(x, torch.zeros(2, 3))
    """
    assert rules_that_fire(source) == {"device-tensor-to-numpy", "factory-without-device"}


def test_only_nccl_needs_a_collective_on_the_gpu():
    source = """
        device = torch.device("cuda")
        torch.distributed.init_process_group({!r})
        torch.distributed.all_reduce(torch.tensor(1.0))
    """
    assert rules_that_fire(source.format("nccl")) == {"factory-without-device"}
    assert rules_that_fire(source.format("gloo")) == set()
