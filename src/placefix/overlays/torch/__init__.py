"""PyTorch. Tensor operations have their records in `torchapi`; this routes all the rest."""

from __future__ import annotations

from placefix.interpreter.definitions import AUTOGRAD_CONTEXT, ClassKind
from placefix.interpreter.operations import creation, tensors, unknown
from placefix.interpreter.operations.devices import accelerator
from placefix.interpreter.overlay import Overlay, constant
from placefix.interpreter.values import DTYPE, NUMBER, SHAPE, TYPE_TEST, DeviceTest
from placefix.overlays.torch import (
    autograd,
    compilers,
    data,
    devices,
    distributed,
    distributions,
    factories,
    files,
    nn,
    optim,
)
from placefix.torchapi import operations
from placefix.torchapi.creation import (
    FACTORIES,
    FROM_HOST_MEMORY,
    LEGACY_CONSTRUCTORS,
    LEGACY_CUDA_CONSTRUCTORS,
)

_LOADER = "torch.utils.data.DataLoader"
_OWN_OPTIMIZER = "torch.optim.Optimizer"

OVERLAY = Overlay(
    functions={
        " ".join(FACTORIES): factories.factory,
        " ".join(LEGACY_CONSTRUCTORS | LEGACY_CUDA_CONSTRUCTORS): factories.legacy,
        " ".join(FROM_HOST_MEMORY): creation.from_host_memory,
        "torch.normal": factories.normal,
        "torch.sparse.*Tensor torch.sparse_*_tensor": factories.sparse,
        "torch.sparse.mm torch.sparse.addmm": tensors.call_function,
        "torch.Size": constant(SHAPE),
        "torch.promote_types torch.result_type torch.get_default_dtype": constant(DTYPE),
        "torch.is_tensor": constant(TYPE_TEST),
        "torch.save": files.save,
        "torch.load": files.load,
        "torch.device": devices.device,
        "torch.cuda.set_device": devices.set_device,
        "torch.set_default_device torch.set_default_tensor_type": devices.set_default,
        "torch.cuda.is_available torch.accelerator.is_available": devices.is_available,
        "torch.cuda.current_device torch.accelerator.current_accelerator": lambda *_: accelerator(
            "cuda"
        ),
        "torch.cuda.device_count torch.accelerator.device_count": constant(DeviceTest()),
        "torch.**.mps.is_available torch.xpu.is_available": constant(DeviceTest(on_gpu=True)),
        "torch.distributed.get_rank torch.distributed.get_world_size": constant(NUMBER),
        "torch.distributed.init_process_group": distributed.init_process_group,
        distributed.COLLECTIVES: distributed.collective,
        "torch.autograd.grad": autograd.gradients,
        "torch.utils.checkpoint.checkpoint": autograd.checkpoint,
        "torch.jit.trace torch.onnx.export": autograd.run_on_example,
        "torch.autograd.functional.jacobian torch.autograd.functional.hessian": (
            autograd.run_on_example
        ),
        "torch.no_grad torch.inference_mode torch.**.autocast": unknown.library_object,
        "torch.jit.script": compilers.script,
        "torch.**.symbolic_trace torch.**.prepare*_fx torch.**.fuse_fx": compilers.symbolic_trace,
        "torch.compile torch.**.vmap functorch.vmap": nn.first_argument,
        "torch.autograd.**.Variable": autograd.variable,
        "torch.nn.SyncBatchNorm.convert_sync_batchnorm": nn.first_argument,
        "torch.nn.**.data_parallel": nn.data_parallel,
        "torch.nn.**.Embedding.from_pretrained": nn.embedding_of,
        "torch.nn.**.__call__ torch.nn.Module.cpu torch.nn.Module.to": nn.inherited_call,
        "torch.nn.**.Parameter torch.nn.Buffer": nn.parameter,
        "torch.nn.utils.rnn.[a-z]*": nn.pack,
        "torch.nn.utils.parameters_to_vector": nn.joined_weights,
        "torch.nn.utils.vector_to_parameters": nn.spread_over_weights,
        "torch.nn.utils.clip_grad_*": nn.gradient_norm,
        "torch.nn.init.*": nn.first_argument,
        "torch.nn.utils.**.*_norm torch.nn.utils.prune.[a-z]*": nn.reparametrise,
        "torch.**.register_parametrization": nn.reparametrise,
        "torch.nn.utils.skip_init": nn.takes_buffers,
        "torch.**.functional_call torch.func.stack_module_state": nn.takes_buffers,
        "torch.nn.**.[A-Z]*": nn.layer,
        "torch.optim.swa_utils.AveragedModel": optim.averaged_model,
        "torch.optim.lr_scheduler.[A-Z]*": unknown.library_object,
        "torch.optim.**.[A-Z]*": optim.optimizer,
        "torch.distributions.**.*": distributions.build,
        "torch.utils.data.**.DataLoader": data.loader,
        "torch.utils.data.**.Subset torch.utils.data.**.random_split": data.subset,
        "torch.utils.data.**.BatchSampler": data.batch_sampler,
        "torch.utils.data.**.*Dataset": data.dataset,
        "torch.**.[A-Z]*": unknown.library_object,
        " ".join(f"{space}.*" for space in operations.NAMESPACES): tensors.call_function,
        "torch.**.*": unknown.leave_models,
    },
    methods={
        "torch.no_grad torch.inference_mode": autograd.no_grad_method,
        AUTOGRAD_CONTEXT: autograd.context_method,
        "torch.**.GradScaler": autograd.scaler_method,
        _OWN_OPTIMIZER: optim.inherited_method,
        "torch.optim.**.*": optim.optimizer_method,
        _LOADER: data.inherited_method,
        "torch.fx.**.Tracer": compilers.tracer_method,
        "torch.Generator": factories.generator_method,
    },
    bases={
        "torch.nn.**.* torch.jit.**.*": ClassKind(is_model=True),
        "torch.utils.data.**.DataLoader": ClassKind(methods_of=_LOADER),
        "torch.optim.**.Optimizer": ClassKind(is_optimizer=True, methods_of=_OWN_OPTIMIZER),
        "torch.autograd.**.Function": ClassKind(is_autograd_function=True),
        "**.*Dataset": ClassKind(is_dataset=True),
    },
)
