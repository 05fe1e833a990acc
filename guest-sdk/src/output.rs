//! What a tool returns.

use serde::Serialize;

use crate::{__private::toolkit, Result};

/// One part of a result: text, an image, a sound or a document.
#[derive(Debug, Clone)]
pub struct Content(toolkit::Block);

impl Content {
    /// Text.
    pub fn text(text: impl Into<String>) -> Self {
        Self(toolkit::Block::Text(text.into()))
    }

    /// The bytes of an image file, with a type such as `image/png`.
    pub fn image(mime_type: &str, data: impl Into<Vec<u8>>) -> Self {
        Self(toolkit::Block::Image(media(mime_type, data.into())))
    }

    /// The bytes of a sound file, with a type such as `audio/wav`.
    pub fn audio(mime_type: &str, data: impl Into<Vec<u8>>) -> Self {
        Self(toolkit::Block::Audio(media(mime_type, data.into())))
    }

    /// A text document, and where it comes from.
    pub fn text_resource(uri: &str, mime_type: &str, text: impl Into<String>) -> Self {
        Self::resource(uri, mime_type, toolkit::Body::Text(text.into()))
    }

    /// A binary document, and where it comes from.
    pub fn blob_resource(uri: &str, mime_type: &str, data: impl Into<Vec<u8>>) -> Self {
        Self::resource(uri, mime_type, toolkit::Body::Blob(data.into()))
    }

    fn resource(uri: &str, mime_type: &str, body: toolkit::Body) -> Self {
        let (uri, mime_type) = (uri.to_owned(), Some(mime_type.to_owned()));
        Self(toolkit::Block::Resource(toolkit::Document { uri, mime_type, body }))
    }
}

fn media(mime_type: &str, data: Vec<u8>) -> toolkit::Media {
    toolkit::Media { mime_type: mime_type.to_owned(), data }
}

/// A whole result: content to show, JSON for programs, or both.
#[derive(Debug, Clone, Default)]
pub struct Output {
    content: Vec<Content>,
    structured: Option<String>,
}

impl Output {
    /// Adds JSON for programs to read. It is also what is shown, if there is no other content.
    pub fn with_structured(self, value: &impl Serialize) -> Result<Self> {
        Ok(Self { structured: Some(serde_json::to_string(value)?), ..self })
    }

    /// The text that a caller is shown, a line between blocks.
    pub fn text(&self) -> String {
        if self.content.is_empty() {
            return self.structured.clone().unwrap_or_default();
        }
        let texts = self.content.iter().filter_map(|content| match &content.0 {
            toolkit::Block::Text(text) => Some(text.as_str()),
            _ => None,
        });
        texts.collect::<Vec<_>>().join("\n")
    }

    pub(crate) fn into_wit(self) -> toolkit::Output {
        let content = self.content.into_iter().map(|content| content.0).collect();
        toolkit::Output { content, structured: self.structured }
    }
}

impl From<Vec<Content>> for Output {
    fn from(content: Vec<Content>) -> Self {
        Self { content, structured: None }
    }
}

impl From<Content> for Output {
    fn from(content: Content) -> Self {
        vec![content].into()
    }
}

impl From<String> for Output {
    fn from(text: String) -> Self {
        Content::text(text).into()
    }
}

impl From<&str> for Output {
    fn from(text: &str) -> Self {
        Content::text(text).into()
    }
}

impl From<()> for Output {
    fn from((): ()) -> Self {
        Self::default()
    }
}
