//! What a shape tells the repairs, which know no shape by name. The bits are stored.

bitflags::bitflags! {
    /// What a provider asks of the order of messages.
    #[derive(Clone, Copy, Debug, Default, PartialEq)]
    pub struct Rules: u8 {
        /// It is one item of a reply: a call, a text or some reasoning.
        const ITEM = 1;
        /// The provider reads messages of the model that follow each other as one reply.
        const SPANS = 1 << 1;
        /// The provider refuses a prompt that starts with it.
        const CANNOT_OPEN = 1 << 2;
        /// The user and the model must take turns.
        const ALTERNATES = 1 << 3;
        /// The results of one reply must be in one message.
        const RESULTS_TOGETHER = 1 << 4;
        /// Results must come before anything else in their message.
        const RESULTS_FIRST = 1 << 5;
        /// It is bookkeeping, which may stand anywhere and interrupts nothing.
        const ASIDE = 1 << 6;
        /// It is the provider's own summary of all that came before it.
        const COMPACTION = 1 << 7;
    }

    /// What sets a part apart from others of its class.
    #[derive(Clone, Copy, Debug, Default, PartialEq)]
    pub struct Traits: u8 {
        /// A call that may be answered in a later step, or a result that promises another.
        const LATE = 1;
        /// A call that the provider runs, or its result. Both lie in messages of the model.
        const SERVER = 1 << 1;
        /// Such a call or result that is valid without the other.
        const OPTIONAL = 1 << 2;
        /// A call with Gemini's signature, which the first call of a reply must have.
        const SIGNED = 1 << 3;
        /// A call whose message may directly follow another message with calls.
        const STANDS_ALONE = 1 << 4;
        /// Providers refuse it until it is mended.
        const FLAWED = 1 << 5;
        /// A result that replaces the one just before it, if that is to the same call.
        const UPDATES = 1 << 6;
        /// An id that its item is not valid without.
        const REQUIRED = 1 << 7;
    }
}
