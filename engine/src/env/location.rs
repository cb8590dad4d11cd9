//! Reading a table's location. No error here repeats a URL, which may hold a secret.

use std::path::PathBuf;

use crate::{Error, Result};

pub(super) enum Location {
    Local(PathBuf),
    Bucket(BucketUrl),
    Hdfs(HdfsUrl),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Service {
    S3,
    /// Speaks S3's protocol at an endpoint that the user must name.
    S3Compatible,
    Gcs,
    Azure,
    /// Whatever the caller's own client reaches.
    #[cfg_attr(not(feature = "cloud"), expect(dead_code))]
    Own,
}

const SCHEMES: [(Service, &[&str]); 4] = [
    (Service::S3, &["s3", "s3a", "s3n"]),
    (Service::S3Compatible, &["oss", "cos", "cosn", "bos", "obs", "ks3", "tos", "oci", "r2"]),
    (Service::Gcs, &["gs"]),
    (Service::Azure, &["az", "abfs", "abfss", "wasb", "wasbs"]),
];

#[cfg_attr(not(feature = "cloud"), expect(dead_code))]
pub(super) struct BucketUrl {
    pub service: Service,
    pub scheme: String,
    /// The bucket, or Azure's `container@account.host`.
    pub authority: String,
    /// As it was typed: like Hadoop, we decode nothing.
    pub folder: String,
}

#[cfg_attr(not(feature = "hdfs"), expect(dead_code))]
pub(super) struct HdfsUrl {
    /// `hdfs://` with a name node and its port, or with a name service.
    pub cluster: String,
    pub folder: String,
}

impl Location {
    pub fn parse(text: &str) -> Result<Self> {
        let is_scheme = |scheme: &str| scheme.len() > 1 && is_name(scheme, "+-.");
        let Some((scheme, rest)) = text.split_once(':').filter(|(scheme, _)| is_scheme(scheme)) else {
            return Ok(Self::Local(text.into()));
        };
        let scheme = scheme.to_ascii_lowercase();
        if scheme == "file" {
            let path = url::Url::parse(text).ok().and_then(|url| url.to_file_path().ok());
            return path.map(Self::Local).ok_or_else(|| Error::invalid("the file: URL does not name a local path"));
        }
        match rest.strip_prefix("//") {
            Some(rest) if scheme == "hdfs" => HdfsUrl::parse(rest).map(Self::Hdfs),
            Some(rest) => BucketUrl::parse(scheme, rest).map(Self::Bucket),
            None => Ok(Self::Local(text.into())),
        }
    }

    #[cfg(feature = "cloud")]
    pub fn for_own_store(text: &str) -> Result<Self> {
        let parts = text.split_once("://").filter(|(scheme, _)| is_name(scheme, "+-."));
        let advice = "with an object store of one's own, a table's location is SCHEME://BUCKET/PATH";
        let (scheme, rest) = parts.ok_or_else(|| Error::invalid(advice))?;
        BucketUrl::of(Service::Own, scheme.to_ascii_lowercase(), rest).map(Self::Bucket)
    }
}

impl BucketUrl {
    fn parse(scheme: String, rest: &str) -> Result<Self> {
        let Some((service, _)) = SCHEMES.into_iter().find(|(_, schemes)| schemes.contains(&scheme.as_str())) else {
            let known = SCHEMES.map(|(_, schemes)| schemes.join(", ")).join(", ");
            return Err(Error::unsupported(format!("storage scheme {scheme}:// is not one of file, hdfs, {known}")));
        };
        Self::of(service, scheme, rest)
    }

    fn of(service: Service, scheme: String, rest: &str) -> Result<Self> {
        let (authority, folder) = rest.split_once('/').unwrap_or((rest, ""));
        let has_user = authority.contains('@') && !matches!(service, Service::Azure | Service::Own);
        if has_user || authority.contains(':') || rest.contains('?') {
            return Err(Error::invalid(
                "a table's URL takes no credentials, port or query; give them in the environment or as \
                 drawstring.storage.* options",
            ));
        }
        if !authority.split('@').all(|part| is_name(part, "-._")) {
            return Err(Error::invalid(format!("a bucket's name must follow {scheme}://")));
        }
        Ok(Self { service, scheme, authority: authority.to_owned(), folder: tidy(folder) })
    }
}

impl HdfsUrl {
    fn parse(rest: &str) -> Result<Self> {
        let (authority, folder) = rest.split_once('/').unwrap_or((rest, ""));
        if !is_name(authority, "-._:[]") {
            return Err(Error::invalid("a name node and its port, or a name service, must follow hdfs://"));
        }
        Ok(Self { cluster: format!("hdfs://{authority}"), folder: tidy(folder) })
    }
}

/// Whether both locations are on local disk, in one HDFS cluster, or reached through one endpoint of an object store.
pub(crate) fn is_same_service(one: &str, other: &str) -> bool {
    let account = |url: &BucketUrl| url.authority.split_once('@').map(|(_, host)| host.to_owned());
    match (Location::parse(one), Location::parse(other)) {
        (Ok(Location::Local(_)), Ok(Location::Local(_))) => true,
        (Ok(Location::Hdfs(one)), Ok(Location::Hdfs(other))) => one.cluster == other.cluster,
        (Ok(Location::Bucket(one)), Ok(Location::Bucket(other))) => {
            one.service == other.service && account(&one) == account(&other)
        }
        _ => false,
    }
}

fn tidy(folder: &str) -> String {
    folder.split('/').filter(|part| !part.is_empty()).collect::<Vec<_>>().join("/")
}

/// Whether `text` has only letters, digits and the given punctuation, and at least one of them.
pub(super) fn is_name(text: &str, punctuation: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c))
}
