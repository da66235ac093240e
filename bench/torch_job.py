#!/usr/bin/env python3
"""Runs one randomly initialised model under one allocator, for torch_models.py.

Usage: bench/torch_job.py LIBRARY ALLOCATOR MODEL SCALE

It prints a line when it is ready, waits for a line, runs the job, and prints the outcome as JSON.
"""

import ctypes
import importlib
import json
import os
import random
import sys
import time
from collections.abc import Callable
from typing import Any

SETTINGS = {"expandable": "expandable_segments:True", "cudaMallocAsync": "backend:cudaMallocAsync"}
VOCABULARY = 32000


def llama(torch: Any) -> Any:
    transformers = importlib.import_module("transformers")
    config = transformers.LlamaConfig(
        hidden_size=2048,
        intermediate_size=5504,
        num_hidden_layers=8,
        num_attention_heads=16,
        vocab_size=VOCABULARY,
    )
    with torch.device("cuda"):
        return transformers.LlamaForCausalLM(config).to(torch.bfloat16)


def resnet(torch: Any) -> Any:
    return importlib.import_module("torchvision").models.resnet50().cuda().eval()


def generate(torch: Any, model: Any, scale: float) -> float:
    """The keys and values grow by one token at each step."""
    total = 0.0
    for batch, length in ((32, 256), (64, 128), (16, 900)):
        out = model(torch.randint(VOCABULARY, (batch, length)).cuda(), logits_to_keep=1)
        for _ in range(int(200 * scale)):
            out = model(out.logits[:, -1:].argmax(-1), past_key_values=out.past_key_values)
        total += out.logits.float().abs().mean().item()
    return total


def train(torch: Any, model: Any, scale: float) -> float:
    total = 0.0
    for _ in range(int(40 * scale)):
        tokens = torch.randint(VOCABULARY, (8, random.randint(200, 2000))).cuda()
        loss = model(tokens, labels=tokens).loss
        loss.backward()
        model.zero_grad()
        total += loss.item()
    return total


def classify(torch: Any, model: Any, scale: float) -> float:
    total = 0.0
    for _ in range(int(30 * scale)):
        side = 32 * random.randint(5, 16)
        total += model(torch.randn(random.randint(1, 64), 3, side, side, device="cuda")).abs().mean().item()
    return total


MODELS: dict[str, tuple[Callable[[Any], Any], Callable[[Any, Any, float], float]]] = {
    "a decoder generates": (llama, generate),
    "training on many lengths": (llama, train),
    "ResNet-50 on many sizes": (resnet, classify),
}


def main(path: str, allocator: str, name: str, scale: str) -> None:
    os.environ["PYTORCH_CUDA_ALLOC_CONF"] = SETTINGS.get(allocator, "")
    torch = importlib.import_module("torch")  # It reads that variable as it loads.
    peak_reserved = torch.cuda.max_memory_reserved
    if allocator in ("pool", "segments"):
        library = ctypes.CDLL(path)
        library.pool_create(ctypes.c_bool(allocator == "segments"))
        peak_reserved = library.pool_peak_reserved
        peak_reserved.restype = ctypes.c_size_t
        memory = torch.cuda.memory
        memory.change_current_allocator(memory.CUDAPluggableAllocator(path, "pool_allocate", "pool_free"))
    torch.manual_seed(0)
    random.seed(0)
    build, job = MODELS[name]
    model = build(torch)
    torch.cuda.synchronize()
    print("ready", flush=True)
    input()
    attention = torch.nn.attention
    start = time.perf_counter_ns()
    with attention.sdpa_kernel(attention.SDPBackend.FLASH_ATTENTION), torch.set_grad_enabled(job is train):
        checksum = job(torch, model, float(scale))
    torch.cuda.synchronize()
    elapsed = time.perf_counter_ns() - start
    print(json.dumps({"ns": elapsed, "MiB": peak_reserved() / 2**20, "checksum": checksum}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
