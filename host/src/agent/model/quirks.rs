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
        ];
        *named.into_iter().find(|(words, has)| !**has && message.contains(words))?.1 = true;
        Some(self)
    }

    /// These quirks with one more that may explain `error`. Servers refuse images and attachments in
    /// too many ways to know by their words.
    pub fn guessed_from(
        mut self,
        error: &ModelError,
        has_images: bool,
        has_attachments: bool,
    ) -> Option<Self> {
        let ModelError::Refused(status, message) = error else { return None };
        let is_about_content = matches!(status, 400 | 415 | 422);
        let may_be_images =
            has_images && !self.refuses_images && (is_about_content || message.contains("image"));
        let may_be_attachments = has_attachments && !self.refuses_attachments && is_about_content;
        let names_attachments = ["reasoning", "thinking", "signature", "extra_content"]
            .iter()
            .any(|word| message.contains(word));
        if may_be_attachments && (names_attachments || !may_be_images) {
            self.refuses_attachments = true;
        } else if may_be_images {
            self.refuses_images = true;
        } else {
            return None;
        }
        Some(self)
    }
}
