//! What can be wrong in a plugin's folder.

use std::{io, path::PathBuf};

use super::{Part, reader::MAX_FILE_BYTES};
use crate::tool::Suggestion;

/// A fault, and where it is.
#[derive(Debug)]
#[non_exhaustive]
pub struct Finding {
    /// The file or folder, unless the fault is in the user's switches.
    pub file: Option<PathBuf>,
    /// The line in it.
    pub line: Option<usize>,
    /// What is wrong.
    pub fault: Fault,
}

/// What is wrong in a plugin's folder, and what to do about it.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Fault {
    /// A file or folder cannot be read.
    #[error(
        "cannot read this: {0}. Check that it is there, and that a text file is saved as UTF-8"
    )]
    Unreadable(io::Error),
    /// A file is past the size limit.
    #[error("this is larger than {} MiB, the limit for a plugin's text files. Move the bulk to a file that it links to", MAX_FILE_BYTES >> 20)]
    TooLarge,
    /// There are more than this many files and folders to look through.
    #[error(
        "this plugin has more than {0} files and folders among its parts, or nests them too deeply. Move the rest out"
    )]
    TooMany(usize),
    /// A path or a link leads out of the plugin.
    #[error("this leads out of the plugin. Copy what it points at into the plugin")]
    Outside,
    /// A link leads back to itself, or to a folder above it.
    #[error("this is a loop of links. Remove the link")]
    Loop,
    /// A file is not the JSON that it should be.
    #[error("{0}. Correct the JSON")]
    BadJson(String),
    /// Frontmatter cannot be read.
    #[error("{0}. Correct the frontmatter")]
    BadFrontmatter(String),
    /// An MCP server's declaration cannot be read.
    #[error("the MCP server `{0}` {1}. Correct it, or switch it off")]
    BadServer(String, String),
    /// Two parts of one kind have one name.
    #[error("this is called `{name}`, and so is {}. Rename one of them", other.display())]
    NameTaken {
        /// The name.
        name: String,
        /// The other part.
        other: PathBuf,
    },
    /// A switch names a part that is not there.
    #[error("the switch `{0}` names `{1}`, which this plugin does not have. {2}")]
    NoSuchPart(Part, String, Suggestion),
    /// The manifest names a path that is not there.
    #[error("the manifest names `{0}`, which is not there")]
    Missing(String),
    /// Something lies among parts of this kind, and is not one.
    #[error("this is not loaded, because {0}")]
    Stray(&'static str),
    /// The plugin ships a kind of part that Toolcrib does not run.
    #[error("this plugin ships {0}, which Toolcrib does not run")]
    NotRun(&'static str),
    /// The plugin's agents name tools, models or servers of another product.
    #[error("an agent names what has no counterpart here: {}", .0.join(", "))]
    Foreign(Vec<String>),
}

impl Fault {
    /// Whether the plugin can load in spite of it.
    pub fn is_warning(&self) -> bool {
        matches!(self, Self::Missing(_) | Self::Stray(_) | Self::NotRun(_) | Self::Foreign(_))
    }
}
