// global-atomic: every survivor increments the global counter.
// Guarantee: every survivor gets one slot; their order is open.

extern "C" __global__ void claim(Compaction job) {
    if (job.survives()) job.place(job.take(job.count, 1));
}
