//! What a server turns out not to take. Servers of one API differ, and none says how in advance.

use super::ModelError;

/// The changes to a request that its server needs.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Quirks {
    pub wants_max_completion_tokens: bool,
    pub refuses_stream_options: bool,
    pub refuses_cache_control: bool,
    pub refuses_encrypted_reasoning: bool,
    pub wants_reply_after_results: bool,
    pub wants_names_on_results: bool,
    pub wants_reasoning_always: bool,
    pub wants_short_ids: bool,
    pub refuses_images: bool,
    pub refuses_attachments: bool,
}

impl Quirks {
    /// These quirks with one more that `error` names.
    pub fn named_by(mut self, error: &ModelError) -> Option<Self> {
        let ModelError::Refused(400 | 422, message) = error else { return None };
        let message = message.to_lowercase();
        let named = [
            ("max_completion_tokens", &mut self.wants_max_completion_tokens),
            ("stream_options", &mut self.refuses_stream_options),
            ("cache_control", &mut self.refuses_cache_control),
            ("encrypted content is not supported", &mut self.refuses_encrypted_reasoning),
            ("role 'user' after role 'tool'", &mut self.wants_reply_after_results),
            ("function_response.name", &mut self.wants_names_on_results),
            ("must be passed back", &mut self.wants_reasoning_always),
            ("with a length of 9", &mut self.wants_short_ids),
        ];
        *named.into_iter().find(|(words, has)| !**has && message.contains(words))?.1 = true;
        Some(self)
    }
}

/// What is still to try for a refusal that names no quirk. Servers refuse images and attachments in
/// too many ways to know by their words.
#[derive(Default)]
pub struct Guesses(Option<Vec<(bool, bool)>>);

impl Guesses {
    /// `quirks` with the next guess in place of the last one.
    pub fn next(
        &mut self,
        quirks: Quirks,
        error: &ModelError,
        has_images: bool,
        has_attachments: bool,
    ) -> Option<Quirks> {
        let ModelError::Refused(status, message) = error else { return None };
        let names_images = message.to_lowercase().contains("image");
        if !(matches!(status, 400 | 415 | 422) || names_images) {
            return None;
        }
        let untried = self.0.get_or_insert_with(|| {
            let now = (quirks.refuses_images, quirks.refuses_attachments);
            let (images, attachments) =
                ((now.0 || has_images, now.1), (now.0, now.1 || has_attachments));
            let both = (images.0, attachments.1);
            let mut all = if names_images {
                vec![both, attachments, images]
            } else {
                vec![both, images, attachments]
            };
            all.retain(|guess| *guess != now);
            all.dedup();
            all
        });
        let (refuses_images, refuses_attachments) = untried.pop()?;
        Some(Quirks { refuses_images, refuses_attachments, ..quirks })
    }
}
