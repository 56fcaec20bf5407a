//! Models and chains as bytes.

use mdp::{Chain, Error, Model};
use proptest::prelude::*;

use crate::support::{Small, config};

proptest! {
    #![proptest_config(config(100))]

    #[test]
    fn bytes_give_the_same_bits_or_an_error(seed: u64, n in 2..20usize, m in 1..4usize, density in 0.0..0.5, place: prop::sample::Index) {
        let small = Small::random(seed, n, m, density);
        let model = small.model(if seed.is_multiple_of(2) { &[1] } else { &[] });
        let (found, mut bytes) = (model.solve(0.9)?, model.to_bytes()?);
        prop_assert_eq!(&Model::from_bytes(&bytes)?.solve(0.9)?, &found);
        let chain = model.chain(&found.policy)?;
        prop_assert_eq!(Chain::from_bytes(&chain.to_bytes()?)?.evaluate(0.9)?, chain.evaluate(0.9)?);

        let place = place.index(bytes.len());
        prop_assert!(matches!(Chain::from_bytes(&bytes), Err(Error::Save(_))));
        prop_assert!(matches!(Model::from_bytes(&bytes[..place]), Err(Error::Save(_))));
        bytes[place] ^= 4;
        prop_assert!(matches!(Model::from_bytes(&bytes), Err(Error::Save(_))));
    }
}
