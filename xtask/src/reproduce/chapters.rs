//! The report's chapters, which give the claims their thread.

use super::Claim;

pub(super) struct Chapter {
    pub title: &'static str,
    /// Every section of the papers that states a method is in one chapter.
    pub sections: &'static [&'static str],
    pub story: &'static str,
}

impl Chapter {
    pub fn has(&self, claim: &Claim) -> bool {
        self.sections.contains(&claim.section)
    }
}

pub(super) const CHAPTERS: [Chapter; 6] = [
    Chapter {
        title: "Reinforcement learning is dynamic programming",
        sections: &["2.2", "2.3", "2.4"],
        story: "A value is a discounted sum along a Markov chain. It is computed exactly when the \
            chain is known and small, fitted when it is large, and learnt from trials when it is \
            unknown. With actions, the same tools solve Bellman's equation.",
    },
    Chapter {
        title: "Supervised learning is optimal control",
        sections: &["3.1", "3.2", "3.3", "slides"],
        story: "Regression is a static optimisation. A network's layers add a time, and its weights \
            become controls: backpropagation is then the adjoint equation, and the maximum \
            principle gives other ways to train.",
    },
    Chapter {
        title: "The learning rate is a control",
        sections: &["4.2", "4.3"],
        story: "Stochastic gradient descent is a Markov chain, and nearly a diffusion. Choosing its \
            rate is a problem of stochastic control, or of mean-field control if the criterion \
            has the variance in it.",
    },
    Chapter {
        title: "Learning solves control problems",
        sections: &["5.1", "5.2", "5.3", "6.1", "6.2"],
        story: "Now the help runs the other way. A feedback law, or the gradient of the value, is \
            fitted to simulated paths and improved by iteration, first with noise and then without.",
    },
    Chapter {
        title: "When the iteration converges",
        sections: &["7.3", "7.4", "7.5"],
        story: "Under a heavy enough discount, the iteration on the value's gradient is a \
            contraction. On a linear plant it becomes an iteration on a Riccati equation, where \
            its rate, and its failures, are known exactly.",
    },
    Chapter {
        title: "The survey's figures",
        sections: &["8"],
        story: "The survey does not give its matrices, so these experiments use seeded families \
            with its sizes and its threshold. They reproduce its claims, and not its digits.",
    },
];
