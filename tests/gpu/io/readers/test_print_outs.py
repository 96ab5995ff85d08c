"""What kernels, debuggers and other languages print."""

import re
from pathlib import Path

import numpy as np
import printout_cases
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ulpscope.gpu.errors import InputError
from ulpscope.gpu.io.readers import ReadOptions, read_pasted, read_runs

DUMPS = Path(__file__).parent / "data/dumps"
V, M = [0.125, -1.75, 2.5], [[1.5, 2.5], [3.5, 4.5]]
CUBE = (np.arange(8).reshape(2, 2, 2) + 0.5).tolist()

VECTORS = [
    *((DUMPS / f"{name}.txt").read_text() for name in ("per-thread", "triton", "scalars", "labelled", "one-line")),
    *((DUMPS / f"{name}.txt").read_text() for name in ("initialiser", "debugger")),
    "tid=2 val=2.5\ntid=0 val=0.125\ntid=1 val=-1.75",
    "Thread 0 computed 0.125\nThread 1 computed -1.75\nThread 2 computed 2.5",
    "Hello from thread 1, f=-1.75\nHello from thread 0, f=0.125\nHello from thread 2, f=2.5",
    "[block 0, thread 0] acc = 0.125\n[block 0, thread 1] acc = -1.75\n[block 1, thread 0] acc = 2.5",
    "block 1 thread 0 gid 2: 2.5\nblock 0 thread 0 gid 0: 0.125\nblock 0 thread 1 gid 1: -1.75",
    "blockIdx=(0,0,0) threadIdx=(0,0,0) v=0.125\nblockIdx=(0,0,0) threadIdx=(1,0,0) v=-1.75\n"
    "blockIdx=(0,0,0) threadIdx=(2,0,0) v=2.5",
    "threadIdx.x: 0, value: 0.125\nthreadIdx.x: 1, value: -1.75\nthreadIdx.x: 2, value: 2.5",
    "thread 7 wrote out[2] = 2.5\nthread 3 wrote out[0] = 0.125\nthread 9 wrote out[1] = -1.75",
    "value = 0.125\nvalue = -1.75\nvalue = 2.5",
    "$2 = (@global float [3]) {0.125, -1.75, 2.5}",
    "(float[3]) a = ([0] = 0.125, [1] = -1.75, [2] = 2.5)",
    "Result: [0.125, -1.75, 2.5] PASSED",
    "v = 0.125\n-1.75\n  2.5",
    "sum = 0.875\n0.125\n-1.75\n  2.5",
    "out: 0.1 *\n  1.2500\n-17.5000\n 25.0000\n[ Variable[CPUFloatType]{3} ]",
    "block: [0,0,0], thread: [0,0,0] v=0.125\nblock: [0,0,0], thread: [1,0,0] v=-1.75\n"
    "block: [0,0,0], thread: [2,0,0] v=2.5",
    "iter 0: loss = 0.125\niter 1: loss = -1.75\niter 2: loss = 2.5",
    "T0: 0.125\nT1: -1.75\nT2: 2.5",
    "thread #0 -> 0.125\nthread #1 -> -1.75\nthread #2 -> 2.5",
    "[tid 0] 0.125\n[tid 1] -1.75\n[tid 2] 2.5",
    "[tid 0] sum = 0.125\n[tid 1] sum = -1.75\n[tid 2] sum = 2.5",
    "[0] 0.125\n[1] -1.75\n[2] 2.5",
    "[0] x = 0.125\n[1] x = -1.75\n[2] x = 2.5",
    "0 0.125\n2 2.5\n1 -1.75",
    "0 -> 0.125\n1 -> -1.75\n2 -> 2.5",
    "0: 0.125 1: -1.75 2: 2.5",
    "particle 0 has energy 0.125\nparticle 1 has energy -1.75\nparticle 2 has energy 2.5",
    "The value at index 0 is 0.125.\nThe value at index 1 is -1.75.\nThe value at index 2 is 2.5.",
    "value 0.125 at index 0\nvalue -1.75 at index 1\nvalue 2.5 at index 2",
    "step 1/3: loss=0.125 (3ms)\nstep 2/3: loss=-1.75 (4ms)\nstep 3/3: loss=2.5 (3ms)",
    "2024-01-05 12:00:01,250 INFO y[0] = 0.125\n[12:00:02] y[1] = -1.75\n[0.25s] y[2] = 2.5 in 3 ms",
    "Using GPU 0: NVIDIA H100\nGrid: 1 1 1\nN = 3\nout[0] = 0.125 OK\nout[1] = -1.75 BAD\nout[2] = 2.5 OK\nTime: 3 ms",
    "pid (1, 0, 0) idx () x: -1.75\npid (0, 0, 0) idx () x: 0.125\npid (2, 0, 0) idx () x: 2.5",
    "(cuda-gdb) p *out@3\n$12 = {0.125, -1.75, 2.5}\n(cuda-gdb) quit",
    "(gdb) x/3fw out\n0x7fffd7a00000:\t0.125\t-1.75\n0x7fffd7a00008:\t2.5",
    "0x601040 <out>:\t0.125\t-1.75\n0x601048 <out+8>:\t2.5",
    "static const float r[] = {\n  1.25e-1f, -1.75f, // two\n  2.5f,\n};",
    "std::vector<float> v{0.125f, -1.75f, 2.5f};",
    "{0.125, -1.75, 2.5}",
    "(0.125, -1.75, 2.5)",
    "v = (0.125, -1.75, 2.5)",
    "Output: 0.125, -1.75, 2.5,",
    "Output: 0.125,-1.75,2.5",
    "N = 3\nResult:\n0.125 -1.75 2.5\nTest PASSED",
    "[tensor(0.1250), tensor(-1.7500), tensor(2.5000)]",
    "[tensor(0.1250, device='cuda:0'),\n tensor(-1.7500, device='cuda:0'),\n tensor(2.5000, device='cuda:0')]",
    "(np.float64(0.125), np.float64(-1.75), np.float64(2.5))",
    "out[0] = tensor(0.1250)\nout[1] = tensor(-1.7500)\nout[2] = tensor(2.5000)",
    "[1]  0.125 -1.750\n[3]  2.500",
    "julia> x\n3-element CuArray{Float32, 1, CUDA.DeviceMemory}:\n  0.125\n -1.75\n  2.5",
    "Float32[1.25f-1, -1.75, 2.5]",
    " 0.1250\n-1.7500\n 2.5000\n[ CUDAFloatType{3} ]",
    ">> x\n\nx =\n\n  Columns 1 through 2\n\n    0.1250   -1.7500\n\n  Column 3\n\n    2.5000\n",
    "0    0.125\n1   -1.750\n2    2.500\ndtype: float32",
    ",0\n0,0.125\n1,-1.75\n2,2.5",
    "       0\n0  0.125\n1 -1.750\n2  2.500",
    "     out\n5  0.125\n9 -1.750\n7  2.500",
    ",out\n5,0.125\n9,-1.75\n7,2.5",
    "|    |    out |\n|---:|-------:|\n|  0 |  0.125 |\n|  1 | -1.75  |\n|  2 |  2.5   |",
    "shape: (3, 1)\n┌───────┐\n│ out   │\n│ f32   │\n╞═══════╡\n│ 0.125 │\n│ -1.75 │\n│ 2.5   │\n└───────┘",
    "thread,value\n0,0.125\n2,2.5\n1,-1.75",
    "I0105 12:00:01.12  42 a.cc:41] y[0] = 0.125\nI0105 12:00:01.13  42 a.cc:41] y[1] = -1.75\n"
    "I0105 12:00:01.14  42 a.cc:41] y[2] = 2.5",
    "2024-01-05T12:00:01.250Z y[0] = 0.125\n2024-01-05T12:00:02Z y[1] = -1.75\n1700000000.25 y[2] = 2.5",
    " 50%|█▌ | 1/2 [00:01<00:01, 1.00it/s]\ny[0] = 0.125\n100%|███| 2/2 [00:02<00:00]\ny[1] = -1.75\ny[2] = 2.5",
    "==PROF== Connected to process 42\n0.125\nWarning: 3 retries\n-1.75\n2.5",
    "[INFO] 0.125\n[INFO] -1.75\n[INFO] 2.5",
    "Epoch [1/3], Loss: 0.125\nEpoch [2/3], Loss: -1.75\nEpoch [3/3], Loss: 2.5",
    "step 0 loss tensor(0.1250)\nstep 1 loss tensor(-1.7500)\nstep 2 loss tensor(2.5000)",
    "tid=2 2.5\ntid=0 0.125\ntid=1 -1.75",
    "i = 2, 2.5\ni = 0, 0.125\ni = 1, -1.75",
    "#2: 2.5\n#0: 0.125\n#1: -1.75",
    "DEBUG: [2] v=2.5\nDEBUG: [0] v=0.125\nDEBUG: [1] v=-1.75",
    "b=1 t=0 out[2] = 2.5\nb=0 t=0 out[0] = 0.125\nb=0 t=1 out[1] = -1.75",
    "k.cu(12): node 2 sum = 2.5\nk.cu(12): node 0 sum = 0.125\nk.cu(12): node 1 sum = -1.75",
    "3. sum = 2.5\n1. sum = 0.125\n2. sum = -1.75",
    "k <2> v=2.5\nk <0> v=0.125\nk <1> v=-1.75",
    "{0: 0.125, 1: -1.75, 2: 2.5}",
    "thread 0: sum = 0.125thread 1: sum = -1.75thread 2: sum = 2.5",
    "out[0] = 1.25 x 10^-1\nout[1] = \u20131.75\nout[2] = 2.5",
    "out[0:2] = 0.125 -1.75\nout[2:3] = 2.5",
    "out[0..2] = 0.125 -1.75 2.5",
    "[2/3] x -1.75\n[1/3] x 0.125\n[3/3] x 2.5",
    "3 of 3: 2.5\n1 of 3: 0.125\n2 of 3: -1.75",
    "N=3 out[0] = 0.125\nN=3 out[1] = -1.75\nN=3 out[2] = 2.5",
    "tid 0: N=3 0.125\ntid 1: N=3 -1.75\ntid 2: N=3 2.5",
    "out[0] = 0.1 (0x3e000000)\nout[1] = -1.8 (0xbfe00000)\nout[2] = 2.5 (0x40200000)",
    "out_2 = 2.5\nout_0 = 0.125\nout_1 = -1.75",
    "i,N,value,bits,time_ms\n0,3,0.1,3e000000,0.5\n1,3,-1.8,bfe00000,0.4\n2,3,2.5,40200000,0.5",
    "out status\n0.125 ok\n-1.75 ok\n2.5 ok\n0 errors",
    "{0,0,0} + {0.125,-1.75,2.5} = {0.125,-1.75,2.5}",
]
MATRICES = [
    (DUMPS / "rows.txt").read_text(),
    "Row 1: [3.5, 4.5]\nRow 0: [1.5, 2.5]",
    "row 0 1.5 2.5\nrow 1 3.5 4.5",
    "x[0] = [1.5 2.5]\nx[1] = [3.5 4.5]",
    "C[0]: 1.5, 2.5\nC[1]: 3.5, 4.5",
    "batch 0: tensor([1.5000, 2.5000])\nbatch 1: tensor([3.5000, 4.5000])",
    "i=0 j=0 c=1.5\ni=1 j=0 c=3.5\ni=0 j=1 c=2.5\ni=1 j=1 c=4.5",
    "y=0 x=0 c=1.5\ny=1 x=0 c=3.5\ny=0 x=1 c=2.5\ny=1 x=1 c=4.5",
    "(0,0): 1.5 (0,1): 2.5\n(1,0): 3.5 (1,1): 4.5",
    "Block 0:\n  thread 0: 1.5\n  thread 1: 2.5\nBlock 1:\n  thread 0: 3.5\n  thread 1: 4.5",
    "block 0: s[0] = 1.5\nblock 1: s[0] = 3.5\nblock 0: s[1] = 2.5\nblock 1: s[1] = 4.5",
    "pid (1, 0, 0) idx (0) x: 3.5\npid (1, 0, 0) idx (1) x: 4.5\npid (0, 0, 0) idx (0) x: 1.5\n"
    "pid (0, 0, 0) idx (1) x: 2.5",
    "pid (0, 0, 0) idx (0, 0) x: (operand 0) 1.5\npid (0, 0, 0) idx (0, 1) x: (operand 0) 2.5\n"
    "pid (0, 0, 0) idx (1, 0) x: (operand 0) 3.5\npid (0, 0, 0) idx (1, 1) x: (operand 0) 4.5",
    "(0, 0, 0) x: [1.5 2.5]\n(1, 0, 0) x: [3.5 4.5]",
    "$1 = {{1.5, 2.5}, {3.5, 4.5}}",
    "__constant__ float m[2][2] = {{1.5f, 2.5f},\n  {3.5f, 4.5f}};",
    "Here is the matrix m:\n1.5 2.5\n3.5 4.5",
    "m = 1.5 2.5\n3.5 4.5",
    "Expected values\n1.5 2.5\n3.5 4.5",
    "[1.5 2.5; 3.5 4.5]",
    "2×2 Matrix{Float64}:\n 1.5  2.5\n 3.5  4.5",
    "A =\n\n  2×2 single matrix\n\n    1.5000    2.5000\n    3.5000    4.5000",
    "A =\n   1.0e-02 *\n  Column 1\n  150.0\n  350.0\n  Column 2\n  250.0\n  450.0",
    "Columns 1 to 1 1.5000\n 3.5000\n\nColumns 2 to 2\n10 *\n 0.2500\n 0.4500\n[ CPUFloatType{2,2} ]",
    "     [,1] [,2]\n[1,]  1.5  2.5\n[2,]  3.5  4.5",
    "     0    1\n0  1.5  2.5\n1  3.5  4.5",
    "b0 t0: 1.5\nb1 t0: 3.5\nb0 t1: 2.5\nb1 t1: 4.5",
    "[0:0] v=1.5\n[1:0] v=3.5\n[0:1] v=2.5\n[1:1] v=4.5",
    "<0,0> 1.5\n<0,1> 2.5\n<1,0> 3.5\n<1,1> 4.5",
    "Thread 0 in block 0: 1.5\nThread 1 in block 0: 2.5\nThread 0 in block 1: 3.5\nThread 1 in block 1: 4.5",
    "block thread value\n1 0 3.5\n1 1 4.5\n0 0 1.5\n0 1 2.5",
    "1 0 3.5\n1 1 4.5\n0 0 1.5\n0 1 2.5",
    "r1 c0 3.5\nr0 c0 1.5\nr0 c1 2.5\nr1 c1 4.5",
    "1,0: 3.5\n0,0: 1.5\n0,1: 2.5\n1,1: 4.5",
    "out: (1,0) got 3.5\nout: (0,0) got 1.5\nout: (0,1) got 2.5\nout: (1,1) got 4.5",
    "Block[1] Thread[0] 3.5\nBlock[0] Thread[0] 1.5\nBlock[0] Thread[1] 2.5\nBlock[1] Thread[1] 4.5",
    "C(0)(0) = 1.5\nC(0)(1) = 2.5\nC(1)(0) = 3.5\nC(1)(1) = 4.5",
    "col 0 row 0: 1.5\ncol 0 row 1: 3.5\ncol 1 row 0: 2.5\ncol 1 row 1: 4.5",
    "[0] [1.5 2.5]\n[1] [3.5 4.5]",
    "| 1.5 2.5 |\n| 3.5 4.5 |",
    "[[np.float32(1.5), np.float32(2.5)], [np.float32(3.5), np.float32(4.5)]]",
]
CUBES = [
    "(1,.,.) = \n  0.5  1.5\n  2.5  3.5\n\n(2,.,.) = \n  4.5  5.5\n  6.5  7.5\n[ CPUDoubleType{2,2,2} ]",
    "A(:,:,1) =\n\n  0.5  2.5\n  4.5  6.5\n\nA(:,:,2) =\n\n  1.5  3.5\n  5.5  7.5",
    "2×2×2 Array{Float32, 3}:\n[:, :, 1] =\n 0.5  2.5\n 4.5  6.5\n\n[:, :, 2] =\n 1.5  3.5\n 5.5  7.5",
]
SEVERAL = [
    ((DUMPS / "side-by-side.txt").read_text(), [{"gpu": [1.5, 2.5], "cpu": [1.5, 2.75]}]),
    ("[0] GPU: 1.5 | CPU: 1.5\n[1] GPU: 2.5 | CPU: 2.75", [{"GPU": [1.5, 2.5], "CPU": [1.5, 2.75]}]),
    ("gpu=1.5 cpu=1.5\ngpu=2.5 cpu=2.75", [{"gpu": [1.5, 2.5], "cpu": [1.5, 2.75]}]),
    ("i gpu cpu\n0 1.5 1.5\n1 2.5 2.75", [{"gpu": [1.5, 2.5], "cpu": [1.5, 2.75]}]),
    ("i=0 gpu=0 cpu=0\ni=1 gpu=1 cpu=2", [{"gpu": [0, 1], "cpu": [0, 2]}]),
    ("GPU sum = 1.5\nCPU sum = 1.75", [{"GPU sum": 1.5, "CPU sum": 1.75}]),
    ("GPU result: 1.5 2.5\nCPU result: 1.5 2.75", [{"GPU": [1.5, 2.5], "CPU": [1.5, 2.75]}]),
    ("A:\nRow 0: 1.5\nRow 1: 2.5\nB:\nRow 0: 3.5\nRow 1: 4.5", [{"A": [1.5, 2.5], "B": [3.5, 4.5]}]),
    ("A =\n 1.5 2.5\n\nB =\n 3.5 4.5", [{"A": [1.5, 2.5], "B": [3.5, 4.5]}]),
    ("$1 = {1.5, 2.5}\n$2 = {3.5}", [{"$1": [1.5, 2.5], "$2": [3.5]}]),
    ("$1 = {1.5, 0 <repeats 3 times>, 2}", [{"result": [1.5, 0, 0, 0, 2]}]),
    ("row 0: max=1.5 index=7\nrow 1: max=2.5 index=3", [{"max": [1.5, 2.5], "index": [7, 3]}]),
    ("0: 1.5 != 1.25\n1: 2.5 == 2.5", [{"result": [1.5, 2.5], "result 2": [1.25, 2.5]}]),
    ("n=128 sum=1.5\nn=256 sum=2.5", [{"sum": [1.5, 2.5]}]),
    ("x=0.25 y=1.5\nx=0.75 y=-2.5", [{"x": [0.25, 0.75], "y": [1.5, -2.5]}]),
    ("sum = 1021\nsum = 980\nsum = 1003", [{"sum": 1021}, {"sum": 980}, {"sum": 1003}]),
    ("iter 0: sum = 2048\niter 1: sum = 2049", [{"sum": 2048}, {"sum": 2049}]),
    ("1.5 + 2 = 3.5\n7.5 + 8 = 15.5", [{"result": [1.5, 7.5], "result 2": [2, 8], "result 3": [3.5, 15.5]}]),
    ("l1.w: tensor([1.5])\nl2.w: tensor([2.5, 3.5])", [{"l1.w": [1.5], "l2.w": [2.5, 3.5]}]),
    ("0 + 0 = 0\n-1 + 1 = 0\n-2 + 4 = 2", [{"result": [0, -1, -2], "result 2": [0, 1, 4], "result 3": [0, 0, 2]}]),
    ("Matrix A\n1.5 2.5\nMatrix B\n3.5 4.5", [{"Matrix A": [1.5, 2.5], "Matrix B": [3.5, 4.5]}]),
    ("Run 1\n1.5 2.5\nRun 2\n1.5 2.75", [{"result": [1.5, 2.5]}, {"result": [1.5, 2.75]}]),
    ("first run: [1.5]\nsecond run: [1.75]", [{"result": [1.5]}, {"result": [1.75]}]),
    ("run,i,v\n1,0,1.5\n0,1,2.5\n0,0,1.5\n1,1,2.75", [{"result": [1.5, 2.5]}, {"result": [1.5, 2.75]}]),
    ("index,v\n7,1.5\n3,2.5", [{"result": [[7, 1.5], [3, 2.5]]}]),
    ("(tensor([1.5000, 2.5000]), tensor([3, 1]))", [{"0": [1.5, 2.5], "1": [3, 1]}]),
    ("   gpu   cpu\n0  1.5  1.50\n1  2.5  2.75", [{"gpu": [1.5, 2.5], "cpu": [1.5, 2.75]}]),
    ("idx: 3 1 2\nidx: 1 3 2", [{"idx": [3, 1, 2]}, {"idx": [1, 3, 2]}]),
    (
        "A:\n0: [1.5, 2.5]\n1: [1, 2]\nB:\n0: [3.5, 4.5]\n1: [1, 2]",
        [{"A": [[1.5, 2.5], [1, 2]], "B": [[3.5, 4.5], [1, 2]]}],
    ),
    ("Int32[1 2; 3 4]", [{"result": [[1, 2], [3, 4]]}]),
    ("a0,1.5\na1,2.5\na2,3.5", [{"result": [1.5, 2.5, 3.5]}]),
    ("out: 1.5 2.5\nsum = 4.5\nN = 2", [{"out": [1.5, 2.5], "sum": 4.5}]),
    ("The sum is 1.5", [{"sum": 1.5}]),
    ("N = 8\nRun 1: sum = 1.5, time = 0.4 ms\nRun 2: sum = 1.75, time = 0.3 ms", [{"sum": 1.5}, {"sum": 1.75}]),
    ("run=1 i=0 v=3\nrun=0 i=0 v=1\nrun=0 i=1 v=2\nrun=1 i=1 v=4", [{"v": [1, 2]}, {"v": [3, 4]}]),
    ("Run 1:\n1.5 2.5\nRun 2:\n1.5 2.75", [{"result": [1.5, 2.5]}, {"result": [1.5, 2.75]}]),
    ("trial 0: 1.5 2.5\ntrial 1: 1.5 2.75", [{"result": [1.5, 2.5]}, {"result": [1.5, 2.75]}]),
    ("--- run 1 ---\nt[0] = 1\nt[1] = 2\n--- run 2 ---\nt[0] = 1\nt[1] = 3", [{"t": [1, 2]}, {"t": [1, 3]}]),
    ((DUMPS / "matlab-scale.txt").read_text(), [{"result": [1250, 2500, 3750]}]),
    ((DUMPS / "libtorch-scale.txt").read_text(), [{"result": [[0.00125, 0.0025], [0.00375, 0.005]]}]),
]
EXPECTED = [
    ((DUMPS / "expected.txt").read_text(), "C"),
    ("C[0] = 1.5 (expected 1.5)\nC[1] = 2.5 (expected 2.75)", "C"),
    ("C[0]: expected 1.5, got 1.5\nC[1]: expected 2.75, got 2.5", "got"),
    ("Mismatch at 0: got 1.5 want 1.5 diff 0.0\nMismatch at 1: got 2.5 want 2.75 diff 0.25", "got"),
    ("out[0] = 1.5, should be 1.5\nout[1] = 2.5, should be 2.75", "out"),
    ("h_C[0]=1.5, h_C_ref[0]=1.5\nh_C[1]=2.5, h_C_ref[1]=2.75", "h_C"),
    ("got 1.5, expected 1.5\ngot 2.5, expected 2.75", "got"),
    ("Expected: 1.5 2.75\nActual: 1.5 2.5", "Actual"),
    ("Expected result: 1.5 2.75\nOur result: 1.5 2.5", "result"),
    ("expected = [1.5, 2.75]\nout = [1.5, 2.5]", "out"),
    ("Result:\n1.5 2.5\nReference:\n1.5 2.75", "Result"),
    ("out tensor([1.5000, 2.5000])\nref tensor([1.5000, 2.7500])", "out"),
    ("out [1.5 2.5]\nref [1.5 2.75]", "out"),
    ("Result:\n0: 1.5\n1: 2.5\nReference:\n0: 1.5\n1: 2.75", "Result"),
    ("idx | got | expected\n----|----|----\n0 | 1.5 | 1.5\n1 | 2.5 | 2.75", "got"),
    ("index,got,expected\n-,V,V\n0,1.5,1.5\n1,2.5,2.75", "got"),
    ("index,actual,expected\n0,1.5,1.5\n1,2.5,2.75", "actual"),
    ("i,got,expected\n1.0,2.5,2.75\n0.0,1.5,1.5", "got"),
    ("expected,got,i\n1.5,1.5,0\n2.75,2.5,1", "got"),
]
EVERY = VECTORS + MATRICES + CUBES + [text for text, _ in SEVERAL + EXPECTED]


def lists(outputs):
    return {name: each.read().reshape(each.shape).tolist() for name, each in outputs.items()}


def read(*texts, **options):
    return read_pasted(texts, ReadOptions(**options))


def sole(text, **options):
    (run,) = read(text, **options).runs
    (found,) = run.values()
    return found


@pytest.mark.parametrize(
    ("text", "values"), [(text, v) for texts, v in ((VECTORS, V), (MATRICES, M), (CUBES, CUBE)) for text in texts]
)
def test_one_array_in_many_forms(text, values):
    found = sole(text)
    assert found.read().reshape(found.shape).tolist() == values and not found.elided


@pytest.mark.parametrize(("text", "runs"), SEVERAL)
def test_outputs_and_runs(text, runs):
    for run, expected in zip(read(text).runs, runs, strict=True):
        assert list(run) == list(expected)
        for name, found in run.items():
            values = np.array(expected[name], found.dtype)
            np.testing.assert_array_equal(found.read().reshape(found.shape), values, strict=True)


@pytest.mark.parametrize(("text", "name"), EXPECTED)
def test_expected_values_are_the_reference(text, name):
    saved = read(text, text)
    assert lists(saved.reference) == {name: [1.5, 2.75]}
    assert [lists(run)[name] for run in saved.runs] == [[1.5, 2.5]] * 2 and set(saved.runs[0]) <= {name, "diff"}


def test_expected_values_that_change_between_runs_are_an_output():
    saved = read("C[0] = 1.5, expected 1.5", "C[0] = 1.5, expected 2.5")
    assert "differs between runs" in saved.notes[-1]
    assert not saved.reference and [lists(run)["expected"] for run in saved.runs] == [[1.5], [2.5]]


@pytest.mark.parametrize(
    "text",
    [
        "Result: 1.5 2.5 ... 9.5",
        "$1 = {1.5, 2.5, 9.5...}",
        "at 3: 1.5\nat 17: 2.5\nat 40: 9.5",
        "0     1.5\n1     2.5\n     ...\n99    9.5\nName: out, Length: 100, dtype: float32",
        "      a\n0   1.5\n1   2.5\n..  ...\n99  9.5\n\n[100 rows x 1 columns]",
    ],
)
def test_some_elements_only(text):
    assert sole(text).elided and sole(text).read().tolist() == [1.5, 2.5, 9.5]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("thread 0: sum = 1.5\nthread 1: sum = 2.5\nthread 2: sum =", "line 3"),
        ("thread 0: sum = 1.5\nthread 1: sum = 2.5e\nthread 2: sum = 1", "line 2"),
        ("out[0] = 1.5\nout[1] = oops\nout[2] = 1", "line 2"),
        ("Row 0: 1.5 2.5\nRow 1: 3.5", "line 2 has 1 value"),
        ("Row 0: 1.5-2.5 3.5\nRow 1: 3.5 4.5", "line 1"),
        ("thread 0: 1.5\nthread 1: 2.5\nthread 0: 1.5", "line 3 makes 2 values"),
        ("1.5 2.5\n[ CUDAFloatType{2,2} ]", "states the shape (2, 2)"),
        ("out[0] = - 1.5\nout[1] = 2.5", "line 1"),
        ("out[0] = 1.5\nout[1] = 2.5 e-3", "line 2"),
        ("out[0] = 1.5\nout[1] = 2^3", "line 2"),
        ("thread 0: sum = thread 1: sum = 1.5\n2.5\nthread 2: sum = 3.5\nthread 3: sum = 4.5", "line 1"),
        ("1e-3 * [1.25, 2.5]", "common factor"),
        ("2.5 *\n1.5 2.5", "not a power of ten"),
        ("Columns 3 through 4\n1.5 2.5", "do not continue"),
        ("Columns 1 through 3\n1.5 2.5", "2 of the 3 columns"),
        ("$1 = {0 <repeats 99999999999 times>}", "repeats values"),
        ("$1 = {1.5, 2.5", "cut off"),
        ("float r[2] = {1.5f, M_PI};", "`M_PI`"),
    ],
)
def test_faults_are_named(text, cause):
    with pytest.raises(InputError, match=re.escape(cause)):
        read(text)


def test_shape_folds_a_labelled_list_and_keeps_a_column_that_counts():
    assert sole("Result: 1.5 2.5\n3.5 4.5\n5.5", shape=(5,)).read().tolist() == [1.5, 2.5, 3.5, 4.5, 5.5]
    assert sole("0 1.5\n1 2.5\n2 3.5", shape=(3, 2)).read().tolist() == [0, 1.5, 1, 2.5, 2, 3.5]
    assert "add a header" in read("0,1.5\n2,2.5\n1,3.5").notes[0]


def test_columns_in_another_order_are_no_difference_between_runs():
    with pytest.raises(InputError, match="paste 2 has the columns of paste 1 in another order"):
        read("a,b\n1.5,2.5", "b,a\n2.5,1.5")


def test_what_is_passed_over_is_quoted():
    notes = " ".join(read((DUMPS / "side-by-side.txt").read_text()).notes)
    assert "`Device 0: 108 SMs`" in notes and "`Elapsed = 0.42 ms`" in notes
    assert "`loss = 0.5`" in read("loss = 0.5\ntensor([1., 2.])").notes[0]


@given(
    text=st.sampled_from(EVERY), line=st.sampled_from(["{}", "x = {}", "took {} ms", "a b {} c"]), at=st.floats(0, 1)
)
def test_no_added_number_is_lost_in_silence(text, line, at):
    lines = text.split("\n")
    lines.insert(round(at * len(lines)), line.format("77.25"))
    try:
        saved = read("\n".join(lines))
    except InputError:
        return
    values = [each.read() for run in (*saved.runs, saved.reference) for each in run.values()]
    count = sum(each.size for run in (*read(text).runs, read(text).reference) for each in run.values())
    noted = {note for note in saved.notes if "assed over" in note} - set(read(text).notes)
    assert noted or sum(map(len, values)) > count


@given(text=st.sampled_from(EVERY), seed=st.integers(0, 2**32))
def test_damaged_text_is_read_or_its_fault_is_named(text, seed):
    random, letters = np.random.default_rng(seed), list(text)
    for place in random.integers(len(letters), size=3):
        letters[place] = random.choice(["", *'[](){},;.=:*"# \t\n-e0x'])
    try:
        read("".join(letters))
    except InputError as error:
        assert "paste 1" in str(error) and "known format" not in str(error)


def test_stated_dtypes_and_the_rounding_of_a_scale():
    assert sole((DUMPS / "scalars.txt").read_text()).dtype == np.float32
    assert sole(" 1.5\n[ CUDABFloat16Type{1} ]").dtype.name == "bfloat16"
    assert sole((DUMPS / "matlab-scale.txt").read_text()).resolution == 0.05
    assert sole("1.0e+12 *\n 0.0000 1.2500 0").resolution == 5e7


def test_bit_patterns():
    saved = read_runs([str(DUMPS / "bits-a.txt"), str(DUMPS / "bits-b.txt")], ReadOptions("float32"))
    first = np.float32([1, np.pi])
    assert [lists(run)["result"] for run in saved.runs] == [first.tolist(), np.nextafter(first, np.float32(9)).tolist()]
    assert sole("3f800000 c0000000", dtype="float32").read().tolist() == [1, -2]
    assert sole("h[0] = 0x3C00\nh[1] = 0", dtype="float16").read().tolist() == [1, 0]
    assert sole("0xffffffff 0x2", dtype="int32").read().tolist() == [-1, 2]
    assert sole("0x10 0x2").read().tolist() == [16, 2] and "bits, give --dtype" in read("0x10 0x2").notes[0]
    refused = (
        ("0x3f800000", "float16"),
        ("0x3f800000", "float64"),
        ("0x3c00 1.5", "float16"),
        ("500", "float8_e4m3fn"),
    )
    for text, dtype in refused:
        with pytest.raises(InputError, match=dtype):
            read(text, dtype=dtype)


def test_bits_beside_digits_are_the_value_only_if_they_agree():
    found = sole("x[0] = 1.000000 (0x3f800001)\nx[1] = 0.000000 (0x33800000)")
    assert found.read().tolist() == [1 + 2**-23, 2**-24] and (found.dtype, found.resolution) == (np.float32, None)
    assert sole("1.0 0x3c01").read().tolist() == [1 + 2**-10] and sole("1.0 0x3f81").read().tolist() == [1 + 2**-7]
    saved = read("x[0] = 1.5 (0x3f800001)\nx[1] = 2.0 (0x40000000)")
    assert lists(saved.runs[0])["x"] == [1.5, 2] and "read as integers" in " ".join(saved.notes)


def test_generated_print_outs_are_never_misread_in_silence():
    outcomes = {
        seed: printout_cases.judge(seed)[0] for seed in (*range(150), 6428, 202874, 204300, 300343, 305219, 308397)
    }
    assert [seed for seed, outcome in outcomes.items() if outcome == "silent"] == []
    assert list(outcomes.values()).count("right") >= 140  # refusing everything would pass so far


@pytest.mark.parametrize("form", ["%f", "%g", "%.3e"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_print_out_equals_its_own_array_and_no_other(tmp_path, form, dtype):
    array = (np.random.default_rng(0).normal(size=500) * np.logspace(-3, 3, 500)).astype(dtype)
    np.save(tmp_path / "a.npy", array)
    other = array.copy()
    other[7] += 3e-6
    np.savetxt(tmp_path / "b.txt", other, form)
    saved, printed = (run["result"].read() for run in read_runs([str(tmp_path / n) for n in ("a.npy", "b.txt")]).runs)
    assert np.flatnonzero(saved != printed).tolist() == [7]


def test_a_lone_zero_above_one_column(tmp_path):
    (tmp_path / "a.csv").write_text("0\n0.125\n-1.75\n2.5\n")
    saved = read_runs([str(tmp_path / "a.csv")])
    assert lists(saved.runs[0]) == {"result": V} and "header" in saved.notes[0]
    assert read_runs([str(tmp_path / "a.csv")], ReadOptions(shape=(4,))).runs[0]["result"].size == 4
    assert sole("0\n1.5\n2.0").read().tolist() == [1.5, 2]
    assert sole("0\n1.5\n2.5").read().tolist() == [0, 1.5, 2.5] and "header" in read("0\n1.5\n2.5").notes[0]
    assert sole("0\n1\n2.5").size == 3


PREFIXES = ["", "[INFO] ", "12:00:01 ", "DEBUG: ", "kernel<float>: ", "k.cu(12): ", "cuda:0 ", "GPU 0: ", "- "]
PLACES = ["thread {i}: ", "tid={i} ", "[{i}] ", "T{i} ", "#{i}: ", "blk {b} thr {t}: ", "({b},{t}) ", "[{b}][{t}] "]
PLACES += ["Element {i} of 6 ", "thread {i} out of 6, "]
FORMS = ["{v:f}", "val={v:g}", "sum = {v:.4e}", "value is {v}", "x={v:+9.3f};", "out[{i}] = {v}", "y={v} ok"]
OTHERS = ["Launching 2 blocks of 3 threads", "Test PASSED", "Kernel time: 0.42 ms", "N = 6", "", "Max error: 0.0"]


@given(st.tuples(*map(st.sampled_from, (PREFIXES, PLACES, FORMS))), st.sets(st.sampled_from(OTHERS)), st.data())
def test_threads_print_in_any_order_among_other_lines(parts, others, data):
    values = [0.125, -1.75, 2.5, 3.0, 1234.5, -0.5]
    lines = ["".join(parts).format(i=i, b=i // 3, t=i % 3, v=v) for i, v in enumerate(values)]
    assert sole("\n".join(data.draw(st.permutations(lines + sorted(others))))).read().tolist() == values


def test_a_heading_above_bare_numbers_heads_nothing_after_them():
    text = "run=1\nval (3):\n477 -461 134\nrun=2\nval (3):\n178 -386 -470\n==1234== ERROR SUMMARY: 0 errors"
    found = [array.read().tolist() for run in read(text).runs for array in run.values()]
    assert found == [[477, -461, 134], [178, -386, -470]]


@pytest.mark.parametrize(
    "text",
    [
        "seed: 1234\nacc_0\t0.125\nacc_1\t-1.75\nacc_2\t2.5",
        "acc_1\t0.125 took 0.105 ms\nacc_2\t-1.75 took 0.115 ms\nacc_3\t2.5 took 0.125 ms",
    ],
)
def test_settings_and_timings_beside_labelled_rows_are_no_values(text):
    assert sole(text).read().ravel().tolist() == V


def test_numbered_rows_may_be_tuples():
    [found] = read("out:\n[0] (568, 492)\n[1] (9, 56)\n[2] (-513, 53)").runs[0].values()
    assert (found.shape, found.read().ravel().tolist()) == ((3, 2), [568, 492, 9, 56, -513, 53])


def test_a_column_of_units_does_not_make_timings_of_the_values():
    assert sole("i,value,unit\n0,0.125,ms\n1,-1.75,ms\n2,2.5,ms").read().tolist()[-1] == 2.5


def test_a_count_under_a_heading_leaves_it_the_lines_below():
    assert read("out:\n3\n[0] 1.5\n[1] 2.5\n[2] 3.5\nref:\n3\n[0] 1.5\n[1] 2.5\n[2] 3.6").reference
