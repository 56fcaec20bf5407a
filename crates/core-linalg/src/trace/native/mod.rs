//! A program as machine code for one point, once it has run often enough to repay the compiler.
//!
//! The code does the interpreter's operations in the interpreter's order, so no result depends on
//! whether it was used.
#![allow(unsafe_code, reason = "calls generated code, and frees it")]

mod emit;

use std::mem::{ManuallyDrop, transmute};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock, PoisonError};

use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{Module, default_libcall_names};

use super::loops::MOST_COMPILED;
use super::program::Program;
use crate::memory;

/// Compiling costs as much as interpreting so many operations, and so many more for each in the
/// program. Waiting until that much has been spent at worst doubles the time.
const PRICE: [usize; 2] = [400_000, 8_000];

/// The bytes that the compiler may need for each operation.
const BYTES_AN_OPERATION: f64 = 2048.0;

/// The arguments' addresses are passed in an array of this length.
const MOST_ARGUMENTS: usize = 8;

/// Takes the arguments' addresses, the constants, the result and the number of steps.
type Entry = unsafe extern "C" fn(*const *const f64, *const f64, *mut f64, usize);

/// Counts a program's evaluations, and holds its code once there is any.
#[derive(Default)]
pub(super) struct Native {
    evaluations: AtomicUsize,
    code: OnceLock<Option<Code>>,
}

/// Runs `steps` steps as [`point::run`](super::point::run) would. If there is no code, or the slices
/// do not fit it, it does nothing and returns false.
#[inline]
pub(super) fn run(
    program: &Program,
    sizes: &[usize],
    arguments: &[&[f64]],
    steps: usize,
    out: &mut [f64],
) -> bool {
    if program.native.code.get().is_none() {
        count(program, sizes, steps);
    }
    let code = program.native.code.get().and_then(Option::as_ref);
    code.is_some_and(|code| code.run(arguments, steps, out))
}

/// Counts so many more evaluations, and compiles once they repay it.
pub(super) fn count(program: &Program, sizes: &[usize], more: usize) {
    // Threads may lose each other's counts, which only delays the compiler.
    let evaluations = program.native.evaluations.load(Relaxed).saturating_add(more);
    program.native.evaluations.store(evaluations, Relaxed);
    if evaluations.saturating_sub(PRICE[1]).saturating_mul(program.operations) > PRICE[0] {
        compile(program, sizes);
    }
}

/// Compiles now, and says whether there is code.
pub(super) fn compile(program: &Program, sizes: &[usize]) -> bool {
    program.native.code.get_or_init(|| Code::new(program, sizes)).is_some()
}

struct Code {
    entry: Entry,
    sizes: Vec<usize>,
    outputs: usize,
    constants: Vec<f64>,
    /// Owns the memory of `entry`. The lock only lets threads share it.
    module: ManuallyDrop<Mutex<JITModule>>,
}

impl Code {
    /// There is none where the interpreter is as quick, or the system grants no executable memory.
    fn new(program: &Program, sizes: &[usize]) -> Option<Self> {
        let fits = program.operations <= MOST_COMPILED && sizes.len() <= MOST_ARGUMENTS;
        if program.loops().is_some()
            || !fits
            || !memory::has_room(BYTES_AN_OPERATION * program.operations as f64)
        {
            return None;
        }
        let flags = [
            ("enable_verifier", "false"),
            ("enable_probestack", "true"),
            ("probestack_strategy", "inline"),
        ];
        let mut module =
            JITModule::new(JITBuilder::with_flags(&flags, default_libcall_names()).ok()?);
        let mut context = module.make_context();
        let constants = emit::function(&mut context.func, module.target_config(), program, sizes);
        let id = module.declare_anonymous_function(&context.func.signature).ok()?;
        module.define_function(id, &mut context).ok()?;
        module.finalize_definitions().ok()?;
        // SAFETY: `emit::function` gave the code this signature, in the platform's convention.
        let entry = unsafe { transmute::<*const u8, Entry>(module.get_finalized_function(id)) };
        let module = ManuallyDrop::new(Mutex::new(module));
        Some(Self { entry, sizes: sizes.to_vec(), outputs: program.outputs, constants, module })
    }

    #[inline]
    fn run(&self, arguments: &[&[f64]], steps: usize, out: &mut [f64]) -> bool {
        let mut fits =
            arguments.len() == self.sizes.len() && out.len() == self.outputs && steps > 0;
        let mut addresses = [std::ptr::null(); MOST_ARGUMENTS];
        for (k, (data, size)) in arguments.iter().zip(&self.sizes).enumerate() {
            fits &= size.checked_mul(if k == 0 { 1 } else { steps }) == Some(data.len());
            addresses[k] = data.as_ptr();
        }
        if fits {
            // SAFETY: the code reads one point of the first argument and `steps` of each other, and
            // writes one result, as was just checked. Its other addresses lie in the heap of the
            // program, which is never changed and is dropped with this.
            unsafe {
                (self.entry)(addresses.as_ptr(), self.constants.as_ptr(), out.as_mut_ptr(), steps);
            }
        }
        fits
    }
}

impl Drop for Code {
    fn drop(&mut self) {
        // SAFETY: the module is not used again, and no call of `entry` can outlast `self`.
        unsafe {
            let module = ManuallyDrop::take(&mut self.module).into_inner();
            module.unwrap_or_else(PoisonError::into_inner).free_memory();
        }
    }
}
