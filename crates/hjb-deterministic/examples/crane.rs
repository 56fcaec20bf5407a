//! From a crane's equations to compiled C in closed loop. It needs a C compiler called `cc`.
#![allow(clippy::print_stdout)]

use std::process::Command;

use hjb_deterministic::{Clock, Precision, Problem, Region, solve};

/// The plant, in steps of a millisecond, under the law, which is sampled at every hundredth.
const LOOP: &str = r#"
#include <stdio.h>

int main(void)
{
    float x[4] = {-1.8f, 0, 0, 0}, target = 1.5f, force = 0, swing = 0;
    for (int step = 0; step < 40000; step++) {
        if (step % 100 == 0 && crane(x, &target, &force)) return 1;
        x[2] += 1e-3f * force;
        x[3] -= 1e-3f * (9.81f * sinf(x[1]) + force * cosf(x[1])) / 2;
        x[0] += 1e-3f * x[2];
        x[1] += 1e-3f * x[3];
        swing = fmaxf(swing, fabsf(x[1]));
    }
    printf("In C, the load rests at %.4f m, and swung by up to %.4f rad.\n", x[0], swing);
    return 0;
}
"#;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    // The trolley's place, the rope's angle, and their speeds. The parameter is where to go.
    let (region, free) =
        (Region::between(&[-2.0, -0.03, -0.3, -0.05], &[2.0, 0.03, 0.3, 0.05])?, f64::INFINITY);
    let problem = Problem::builder(region, 1)
        .parameters(Region::between(&[-2.0], &[2.0])?)
        .control_bounds(&[-1.5], &[1.5])
        .state_bounds(&[-free, -0.15, -free, -free], &[free, 0.15, free, free])
        .clock(Clock::Sampled(0.1))
        .trace_at(
            |at| {
                [at.x[2], at.x[3], at.u[0], -(9.81 * at.x[1].sin() + at.u[0] * at.x[1].cos()) / 2.0]
            },
            |at| (at.x[0] - at.p[0]).powi(2) + at.x[1].powi(2) + 0.1 * at.u[0].powi(2),
        )?;
    let law = solve(&problem)?;
    println!("{}", law.report());

    std::fs::write("crane.c", law.to_c_in("crane", Precision::Float)? + LOOP)?;
    let has_run =
        Command::new("cc").args(["-O2", "crane.c", "-o", "crane", "-lm"]).status()?.success()
            && Command::new("./crane").status()?.success();
    if has_run { Ok(()) } else { Err("the C program failed".into()) }
}
