//! Converts an MCP server's results to our types.

use base64::prelude::{BASE64_STANDARD, Engine};
use rmcp::model::{CallToolResult, ContentBlock, ResourceContents};

use crate::tool::{Body, Content, Failure, Output};

pub fn output(result: CallToolResult) -> Result<Output, Failure> {
    let output = Output {
        content: result.content.into_iter().map(content).collect::<Result<_, _>>()?,
        structured: result
            .structured_content
            .and_then(|json| serde_json::value::to_raw_value(&json).ok()),
    };
    if result.is_error == Some(true) {
        Err(Failure::Failed(output.text().into_owned()))
    } else {
        Ok(output)
    }
}

fn content(block: ContentBlock) -> Result<Content, Failure> {
    let bytes = |data: String| {
        BASE64_STANDARD
            .decode(data)
            .map_err(|error| Failure::Failed(format!("it returned bad base64: {error}")))
    };
    let unknown =
        || Failure::Failed("it returned a kind of content that Toolcrib does not know".to_owned());
    Ok(match block {
        ContentBlock::Text(block) => Content::Text { text: block.text },
        ContentBlock::Image(block) => {
            Content::Image { mime_type: block.mime_type, data: bytes(block.data)? }
        }
        ContentBlock::Audio(block) => {
            Content::Audio { mime_type: block.mime_type, data: bytes(block.data)? }
        }
        ContentBlock::ResourceLink(link) => Content::ResourceLink {
            uri: link.uri,
            name: link.name,
            description: link.description,
            mime_type: link.mime_type,
        },
        ContentBlock::Resource(block) => match block.resource {
            ResourceContents::TextResourceContents { uri, mime_type, text, .. } => {
                Content::Resource { uri, mime_type, body: Body::Text(text) }
            }
            ResourceContents::BlobResourceContents { uri, mime_type, blob, .. } => {
                Content::Resource { uri, mime_type, body: Body::Blob(bytes(blob)?) }
            }
            _ => return Err(unknown()),
        },
        _ => return Err(unknown()),
    })
}
