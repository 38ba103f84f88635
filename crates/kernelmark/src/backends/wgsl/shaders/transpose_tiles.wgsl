// A transpose of the last axis, through a 32×32 tile so that reads and writes are both contiguous.

const ACROSS = (SECOND + 31u) / 32u;
const DOWN = (FIRST + 31u) / 32u;

// The odd pitch puts a column's elements in different banks.
var<workgroup> tile: array<f32, 32 * 33>;

fn run(group: u32, thread: u32) {
    let second = group % ACROSS * 32u;
    let first = group / ACROSS % DOWN * 32u;
    let middle = group / (ACROSS * DOWN) % MIDDLE;
    let outer = group / (ACROSS * DOWN * MIDDLE);
    let lane = thread % 32u;
    for (var line = thread / 32u; line < 32u; line += THREADS / 32u) {
        if first + line < FIRST && second + lane < SECOND {
            let start = ((outer * FIRST + first + line) * MIDDLE + middle) * SECOND;
            tile[line * 33u + lane] = x_at(start + second + lane);
        }
    }
    workgroupBarrier();
    for (var line = thread / 32u; line < 32u; line += THREADS / 32u) {
        if second + line < SECOND && first + lane < FIRST {
            let start = ((outer * SECOND + second + line) * MIDDLE + middle) * FIRST;
            out_put(start + first + lane, tile[lane * 33u + line]);
        }
    }
}
