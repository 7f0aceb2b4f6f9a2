// Spends its time in an inlined function, under a generic type's trait method.
mod shop {
    pub trait Priced {
        fn price(&self, seed: u64) -> u64;
    }

    pub struct Basket<T>(pub T);

    impl<T: Copy + Into<u64>> Priced for Basket<T> {
        #[inline(never)]
        fn price(&self, seed: u64) -> u64 {
            scramble(seed, self.0.into())
        }
    }

    #[inline(always)]
    fn scramble(mut seed: u64, mut rounds: u64) -> u64 {
        while rounds > 0 {
            seed = seed.wrapping_mul(6364136223846793005) ^ (seed >> 7);
            rounds -= 1;
        }
        seed
    }
}

fn main() {
    use shop::Priced;
    println!("{}", shop::Basket(150_000_000u32).price(std::process::id().into()));
}
