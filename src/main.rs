use std::process::ExitCode;

use tokio::runtime::Builder;

/// The system allocator returns each large reply's pages to the kernel and faults them in again for the next.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::io::Result<ExitCode> {
    // With one core, a scheduler that shares work between threads is only a cost.
    let has_one_core = std::thread::available_parallelism()?.get() == 1;
    let mut runtime = if has_one_core { Builder::new_current_thread() } else { Builder::new_multi_thread() };
    Ok(runtime.enable_all().build()?.block_on(floegate::cli::run()))
}
