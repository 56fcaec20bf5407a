//! Saves a long solve's values now and then, and finds them again on any number of ranks.
//!
//! Checkpoint N is a file `N-R.values` from each rank R, and then `N.index`, which lists them. Each
//! file is written atomically and has a checksum. The one before the newest is kept too. The values
//! are only a start for the solver, which proves its bound anew.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};
use std::{fs, io};

use core_linalg::check;
use core_linalg::save::{Format, SaveError};
use serde::{Deserialize, Serialize};

use crate::{Error, Model};

const INDEX: Format = Format { kind: "mdp-checkpoint", version: 1 };
const VALUES: Format = Format { kind: "mdp-checkpoint-values", version: 1 };

/// Where and how often a solve saves its progress.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Checkpoints {
    /// A folder for this solve alone, which all ranks can reach. It is made if need be.
    pub folder: PathBuf,
    /// The least time from one checkpoint to the next.
    pub every: Duration,
}

impl Checkpoints {
    /// An interval at which saving costs little, and a crash loses little.
    pub const USUAL_INTERVAL: Duration = Duration::from_secs(600);
}

#[derive(Serialize, Deserialize)]
struct Index {
    /// What was being solved, in words.
    problem: String,
    /// The states in each rank's file.
    runs: Vec<[usize; 2]>,
}

/// The checkpoints of one solve.
pub(crate) struct Checkpointer<'k> {
    settings: &'k Checkpoints,
    problem: String,
    ledger: Mutex<Ledger>,
}

struct Ledger {
    saved_at: Instant,
    /// The newest checkpoint that is known to be whole.
    whole: Option<u64>,
    next: u64,
}

/// The files of checkpoints in `folder`: each one's number, whether it is an index, and its path.
fn files(folder: &Path) -> Result<Vec<(u64, bool, PathBuf)>, SaveError> {
    let ours = |path: PathBuf| {
        let name = path.file_name()?.to_str()?;
        let of_values = || {
            let (number, rank) = name.strip_suffix(".values")?.split_once('-')?;
            rank.parse::<usize>().is_ok().then_some(number)
        };
        let index = name.strip_suffix(".index");
        Some((index.or_else(of_values)?.parse::<u32>().ok()?.into(), index.is_some(), path))
    };
    let list = || -> io::Result<Vec<PathBuf>> {
        fs::create_dir_all(folder)?;
        folder.read_dir()?.map(|entry| Ok(entry?.path())).collect()
    };
    let paths = list().map_err(|source| SaveError::Io { path: folder.into(), source })?;
    Ok(paths.into_iter().filter_map(ours).collect())
}

impl<'k> Checkpointer<'k> {
    /// The checkpointer, and this rank's values in the newest checkpoint that is whole, if there are any.
    pub fn open(
        settings: &'k Checkpoints,
        model: &Model,
        criterion: &str,
    ) -> Result<(Self, Option<Vec<f64>>), Error> {
        check::not_empty("the name of the checkpoints' folder", settings.folder.as_os_str().len())?;
        let (share, payoffs) = (model.share(), model.objective().name());
        let problem = format!("{criterion} on {} states with {payoffs}", model.all_states());
        let found = if share.rank() == 0 { files(&settings.folder)? } else { vec![] };
        let mut found = share.gather(found.iter().map(|file| [file.0, file.1.into()]).collect());
        found.sort_unstable();
        let next = found.last().map_or(1, |newest| newest[0] + 1);
        let ledger = Mutex::new(Ledger { saved_at: Instant::now(), whole: None, next });
        let (mut checkpointer, mut fault) = (Self { settings, problem, ledger }, None);
        for &[number, _] in found.iter().rev().filter(|file| file[1] == 1) {
            let values = match checkpointer.read(number, model.own_states()) {
                Err(error @ Error::OtherCheckpoint { .. }) => return Err(error),
                values => values,
            };
            if share.all(values.is_ok()) {
                checkpointer.ledger.get_mut().unwrap_or_else(PoisonError::into_inner).whole =
                    Some(number);
                let mut values = values?;
                let ends =
                    values.iter_mut().enumerate().filter(|at| model.pairs().is_terminal(at.0));
                ends.for_each(|at| *at.1 = 0.0);
                return Ok((checkpointer, Some(values)));
            }
            fault = fault.or(values.err());
        }
        // Starting afresh would eventually delete checkpoints that the user may be able to restore.
        let Some(fault) = fault else { return Ok((checkpointer, None)) };
        Err(Error::NoWholeCheckpoint { folder: settings.folder.clone(), cause: fault.to_string() })
    }

    fn path(&self, number: u64, rank: Option<usize>) -> PathBuf {
        let ending = rank.map_or(".index".into(), |rank| format!("-{rank}.values"));
        self.settings.folder.join(format!("{number}{ending}"))
    }

    fn read(&self, number: u64, own: Range<usize>) -> Result<Vec<f64>, Error> {
        let Index { problem, runs } = INDEX.read(self.path(number, None))?;
        if problem != self.problem {
            return Err(Error::OtherCheckpoint { found: problem, expected: self.problem.clone() });
        }
        let (mut values, unfit) =
            (vec![], || SaveError::damaged("its values do not fit its index"));
        for (rank, [start, end]) in runs.into_iter().enumerate() {
            let wanted = own.start.max(start)..own.end.min(end);
            if !wanted.is_empty() {
                let (place, saved): ([usize; 2], Vec<f64>) =
                    VALUES.read(self.path(number, Some(rank)))?;
                let part = saved.get(wanted.start - start..wanted.end - start);
                values.extend(part.filter(|_| place == [start, end]).ok_or_else(unfit)?);
            }
        }
        let fits = values.len() == own.len() && values.iter().all(|value: &f64| value.is_finite());
        if fits { Ok(values) } else { Err(unfit().into()) }
    }

    /// Saves `values` if it is time to.
    pub fn keep(&self, model: &Model, values: &[f64]) -> Result<(), Error> {
        let (share, own) = (model.share(), model.own_states());
        let mut ledger = self.ledger.lock().unwrap_or_else(PoisonError::into_inner);
        let is_due = share.all(ledger.saved_at.elapsed() >= self.settings.every);
        // A rank that has halted holds invalid values, which must not be saved.
        share.check()?;
        if !is_due {
            return Ok(());
        }
        let (number, run) = (ledger.next, [own.start, own.end]);
        VALUES.write(self.path(number, Some(share.rank())), &(run, values))?;
        let runs = share.gather(vec![run]);
        share.check()?;
        if share.rank() == 0 {
            INDEX.write(self.path(number, None), &Index { problem: self.problem.clone(), runs })?;
            let mut old = files(&self.settings.folder)?;
            old.retain(|file| file.0 < number && Some(file.0) != ledger.whole);
            // Indices are deleted first, so that none lists a missing file.
            old.sort_by_key(|file| !file.1);
            for (.., path) in old {
                fs::remove_file(&path).map_err(|source| SaveError::Io { path, source })?;
            }
        }
        *ledger = Ledger { saved_at: Instant::now(), whole: Some(number), next: number + 1 };
        Ok(())
    }
}
