use core_linalg::trace::{Expr, Function, TraceError, gradient, jacobian};

#[test]
fn affine_control_and_quadratic_cost_are_visible() {
    let dynamics = Function::trace([2, 1, 1], |[x, u, _]| {
        [x[1], x[0].sin() + x[0].gt(0.0).select(u[0], 2.0 * u[0]) / (2.0 + x[1].cos())]
    });
    let dynamics = dynamics.unwrap();
    assert_eq!([0, 1, 2].map(|argument| dynamics.degree(argument)), [None, Some(1), Some(0)]);
    assert_eq!(dynamics.dependencies(0), [vec![1], vec![0, 1]]);
    assert_eq!(dynamics.dependencies(1), [vec![], vec![0]]);

    let cost = Function::trace([2], |[u]| [3.0 * u[0].powf(2.0) + (u[1] - 1.0).powi(2)]).unwrap();
    assert_eq!(cost.degree(0), Some(2));
    let hessian = Function::trace([2], |[u]| jacobian(&gradient(cost.call(&[u])[0], u), u));
    assert_eq!(hessian.unwrap().constants(), [6.0, 0.0, 0.0, 2.0].map(Some));
}

#[test]
fn zeros_constants_and_repeats_are_simplified() {
    let plain = Function::trace([2], |[x]| [2.0 * x[0].sin()]);
    let padded = Function::trace([2], |[x]| {
        let sum = x[0].sin() + (1.0 * x[0]).sin() + 0.0 * x[1].exp() + (x[1] - x[1]);
        assert!(sum.depends_on(&x[..1]) && !sum.depends_on(&x[1..]));
        [sum.clamp(f64::NEG_INFINITY, f64::INFINITY) * Expr::from(0.0).cos()]
    });
    assert_eq!(padded, plain);
}

#[test]
fn traces_nest() {
    let outer = Function::trace([1], |[x]| {
        let before = x[0] + 1.0;
        let square = Function::trace([1], |[y]| [y[0] * y[0]]).unwrap();
        let capturing = Function::trace([1], |[y]| [y[0] * x[0]]);
        assert_eq!(capturing, Err(TraceError::ForeignSymbol));
        square.call(&[&[before]])
    });
    assert_eq!(outer.unwrap().at(&[&[2.0]]), [9.0]);
}

#[test]
fn misuse_is_an_error() {
    let mut kept = Expr::default();
    let f = Function::trace([1], |[x]| {
        kept = x[0];
        [kept]
    });
    let f = f.unwrap();
    assert_eq!(Function::trace([1], |[x]| [x[0] + kept.sin()]), Err(TraceError::ForeignSymbol));
    assert!(matches!(Function::trace([2], |[x]| f.call(&[x])), Err(TraceError::Misuse(_))));
    let in_a_product = Function::trace([1], |[x]| gradient(x[0], &[2.0 * x[0]]));
    assert!(matches!(in_a_product, Err(TraceError::Misuse(_))));
    assert_eq!(Function::trace([usize::MAX, 2], |_| []), Err(TraceError::TooLarge));
}

#[test]
fn an_entrywise_function_reads_each_entry_in_its_own_place() {
    let is_entrywise = |[i, j]: [usize; 2]| {
        let f = Function::trace([1, 2], |[a, x]| [x[i].sin() * a[0], x[1] * x[j]]);
        f.unwrap().is_entrywise(1)
    };
    assert_eq!([[0, 1], [1, 1], [0, 0]].map(is_entrywise), [true, false, false]);
}

#[test]
fn each_switch_gives_its_lead_and_its_value_beyond_the_jump() {
    let jumps =
        Function::trace([1], |[x]| [x[0].lt(2.0), (x[0] - 1.0).sign(), x[0].floor()]).unwrap();
    let flipped = Function::trace([1], |at| {
        let mut leads = Vec::new();
        let others = jumps.call_with_switches(&at, |switch, _| {
            leads.push(switch.lead);
            switch.other
        });
        [others, leads].concat()
    });
    let [before, after] = [1.9, 2.1].map(|x| flipped.as_ref().unwrap().at(&[&[x]]));
    assert_eq!([&before[..3], &after[..3]], [[0.0, -1.0, 2.0], [1.0, -1.0, 1.0]]);
    assert_eq!([3, 4, 5].map(|k| before[k] * after[k] < 0.0), [true, false, true]);
}
