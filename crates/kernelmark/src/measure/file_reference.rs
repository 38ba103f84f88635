//! A kernel file as the source of right answers.

use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, PoisonError};

use kernelmark_core::device::Kernel;
use kernelmark_core::rig::Rig;
use kernelmark_core::{BenchOptions, Error, Problem, Result, Tensor};

use crate::backends::DeviceChoice;
use crate::files::FileKernel;

type Contents = Vec<Option<Arc<Tensor>>>;
type Channels = (Sender<Contents>, Receiver<Result<Vec<Tensor>>>);

/// As much stack as the main thread has, where the kernel would otherwise run.
const STACK: usize = 8 << 20;

/// Makes `kernel` the problem's reference or, if it `is_peer`, its stand-in for one.
///
/// It runs on buffers of its own, so it shares no overrun with the kernel under test. A thread
/// holds those, since a device cannot move between threads as a problem can. Nothing starts until
/// the first answer is wanted.
pub(super) fn attach(
    problem: &mut Problem,
    kernel: FileKernel,
    device: DeviceChoice,
    is_peer: bool,
) {
    problem.limit_inputs(kernel.input_limit().unwrap_or(f32::INFINITY));
    let (name, bare) = (kernel.name().to_owned(), problem.clone());
    let (peer, channels) = (is_peer.then(|| name.clone()), Mutex::new(None));
    let run = move |contents: &[Option<Arc<Tensor>>]| {
        let mut channels = channels.lock().unwrap_or_else(PoisonError::into_inner);
        let (questions, answers) =
            channels.get_or_insert_with(|| start(bare.clone(), kernel.clone(), device.clone()));
        _ = questions.send(contents.to_vec());
        let answer = answers.recv().unwrap_or_else(|_| Err(Error::failed("it stopped")));
        answer.map_err(|error| match is_peer {
            true => Error::unsupported(format!(
                "there is no reference, and {name} cannot stand in for one: {}",
                error.message()
            )),
            false => Error::failed(format!("the reference {name}: {}", error.message()))
                .with_help(error.help().unwrap_or("mend the reference first")),
        })
    };
    problem.check_against(Arc::new(run), peer);
}

fn start(problem: Problem, kernel: FileKernel, device: DeviceChoice) -> Channels {
    let ((ask, questions), (reply, answers)) = (mpsc::channel::<Contents>(), mpsc::channel());
    let serve = move || {
        let answer_all = || {
            let device = device.open()?;
            let rig =
                Rig::new(device.as_ref(), problem, &BenchOptions::default().clear_cache(false))?;
            let mut arm = rig.arm(&kernel)?;
            questions.iter().for_each(|contents| _ = reply.send(arm.outputs_for(&contents)));
            Ok::<(), Error>(())
        };
        if let Err(error) = answer_all() {
            questions.iter().for_each(|_| _ = reply.send(Err(error.clone())));
        }
    };
    // If it cannot start, its ends of the channels are dropped, and the asker hears that it stopped.
    _ = std::thread::Builder::new().stack_size(STACK).spawn(serve);
    (ask, answers)
}
