//! Cuts many samples into strips, and brings each strip's arguments and results to the program.
//!
//! A strip is as wide as lets its slots stay in the first-level cache, which hides the cost of
//! interpreting an instruction.

use std::ops::Range;

use super::machine::usable;
use super::program::Listing;
use super::strip::Strip;
use crate::simd::{self, Aligned, Lanes, Simd};

/// Blocks whose size is a multiple of this waste no SIMD lanes, and are interpreted at little cost.
pub const LANES: usize = 32;

/// The numbers that the slots of a strip may hold, unless it is already narrow: 32 KiB.
const CACHED: usize = 4096;

/// Scratch memory for evaluation. It grows on first use, and serves any function.
#[derive(Debug, Clone, Default)]
pub struct Workspace {
    places: Vec<usize>,
    homes: Aligned<f64>,
    /// The slots of a single point.
    pub(super) numbers: Aligned<f64>,
}

/// How samples and their entries are laid out in a slice.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Layout {
    /// `data[entry * count + sample]`
    Components,
    /// `data[sample * size + entry]`
    Rows,
}

/// `count` samples, which go through the program `steps` times. After the first step the last
/// result stands for the first argument, and the other arguments move on to their next block.
#[derive(Clone, Copy)]
pub(super) struct Batch<'a> {
    pub count: usize,
    pub steps: usize,
    pub layout: Layout,
    pub sizes: &'a [usize],
    pub arguments: &'a [&'a [f64]],
}

impl<'a> Batch<'a> {
    pub fn run(self, program: &Listing, workspace: &mut Workspace, out: &mut [f64]) {
        simd::dispatch!(|simd| self.in_strips(simd, program, workspace, out));
    }

    #[inline(always)]
    fn in_strips<S: Simd>(
        self,
        simd: S,
        program: &Listing,
        workspace: &mut Workspace,
        out: &mut [f64],
    ) {
        let (Self { count, steps, layout, .. }, lanes) = (self, Lanes::<S>::COUNT);
        let (inputs, slots) = (program.inputs, program.slots());
        let width = match count.next_multiple_of(lanes) {
            all @ ..=LANES => all,
            _ if 2 * LANES * program.registers > CACHED => LANES,
            all => all.min((CACHED / slots.max(1) / (2 * LANES)).clamp(1, 4) * 2 * LANES),
        };
        if workspace.places.len() < slots {
            workspace.places.resize(slots, 0);
        }
        workspace.homes.resize(slots * width);
        let scratch = (&mut workspace.places[..slots], &mut workspace.homes[..]);
        let mut strip = Strip::new(simd, scratch, [inputs, width], out);
        let outputs = inputs..inputs + program.outputs;

        let mut first = 0;
        while first < count {
            strip.narrow(usable(strip.used().min((count - first).div_ceil(lanes))));
            let samples = first..count.min(first + strip.used() * lanes);
            let in_place = layout == Layout::Components && samples.len() == strip.used() * lanes;
            // Between steps, the state lives by turns at the outputs' homes and at its own.
            let mut hosts = [0, inputs];
            for step in 0..steps {
                self.bring(&mut strip, samples.clone(), step);
                if step > 0 {
                    strip.lodge(0..outputs.len(), hosts[0]);
                }
                if in_place && step + 1 == steps {
                    strip.lend(outputs.clone(), first, count);
                } else {
                    strip.lodge(outputs.clone(), hosts[1]);
                }
                strip.slots().run(program);
                hosts = [hosts[1], hosts[0]];
            }
            if !in_place {
                self.store(&mut strip, samples.clone(), hosts[0]..hosts[0] + outputs.len());
            }
            first = samples.end;
        }
    }

    /// Points the inputs at their samples, copying those that do not lie in whole vectors.
    #[inline(always)]
    fn bring<S: Simd>(self, strip: &mut Strip<'a, S>, samples: Range<usize>, step: usize) {
        let (count, first, mut end) = (self.count, samples.start, 0);
        for (argument, (&size, &data)) in self.sizes.iter().zip(self.arguments).enumerate() {
            let (start, blocks) = (end, if argument == 0 { 1 } else { self.steps });
            end += size;
            if size == 0 || step >= blocks {
                continue;
            }
            if data.len() == size * blocks {
                // A point that all samples share serves the later strips too.
                for (slot, &value) in (start..end).zip(&data[step * size..]) {
                    if first == 0 || self.steps > 1 {
                        strip.home(slot).fill(value);
                    }
                }
            } else if self.layout == Layout::Rows {
                let rows = data[first * size..samples.end * size].chunks_exact(size);
                for (entry, slot) in (start..end).enumerate() {
                    let column = strip.home(slot).iter_mut().zip(rows.clone());
                    column.for_each(|(home, row)| *home = row[entry]);
                }
            } else {
                // Spare lanes may read on into the next entry, but not past the slice.
                let (data, mut whole) = (&data[step * size * count + first..], size);
                while !strip.fits(whole, count, data.len()) {
                    whole -= 1;
                    let row = &data[whole * count..][..samples.len()];
                    copy(strip.simd, row, strip.home(start + whole));
                }
                strip.borrow(start..start + whole, data, count);
            }
        }
    }

    /// Copies the outputs from the homes of `hosts` to the result.
    #[inline(always)]
    fn store<S: Simd>(self, strip: &mut Strip<S>, samples: Range<usize>, hosts: Range<usize>) {
        let (simd, size) = (strip.simd, hosts.len());
        for (entry, host) in hosts.enumerate() {
            let (home, out) = strip.home_and_result(host);
            if self.layout == Layout::Rows {
                let rows = out[samples.start * size..samples.end * size].chunks_exact_mut(size);
                rows.zip(home).for_each(|(row, &value)| row[entry] = value);
            } else {
                copy(simd, home, &mut out[entry * self.count..][samples.clone()]);
            }
        }
    }
}

/// Copies as many numbers as the shorter slice has. They are too few to be worth a call.
#[inline(always)]
fn copy<S: Simd>(simd: S, from: &[f64], to: &mut [f64]) {
    for (from, to) in from.chunks(Lanes::<S>::COUNT).zip(to.chunks_mut(Lanes::<S>::COUNT)) {
        Lanes::load_partial(simd, from).store_partial(to);
    }
}
