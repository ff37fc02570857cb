//! `sessions_spawn`. An option that the backend cannot honour is refused here, never dropped.

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::{Value, json};

use super::{Call, Fields, Forbidden, Reply};
use crate::engine::settings::CommandSettings;
use crate::engine::spec::{Backend, Brief};
use crate::engine::state::run::{Job, MAX_DEPTH, Mode, is_shallow};
use crate::engine::store::{self, Need};
use crate::engine::turn_file;
use crate::model::admission;
use crate::support::clock::{DAY, Millis, SECOND};

/// It is passed in a variable, and Linux allows one 128 KiB.
const MAX_SCHEMA_BYTES: usize = 64 << 10;
const MAX_TIMEOUT: Millis = 3650 * DAY;

impl Call<'_> {
    pub(super) fn spawn(&self, mut fields: Fields) -> Result<Reply> {
        let settings = &self.client.settings;
        let brief = self.brief(&mut fields)?;
        let seconds = fields.number("runTimeoutSeconds")?;
        let timeout = seconds.unwrap_or(settings.run_timeout_seconds.into()) * SECOND as f64;
        let above = self
            .job
            .iter()
            .flat_map(|parent| parent.lineage.iter().cloned());
        let mut job = Job {
            id: uuid::Uuid::new_v4().to_string().into(),
            lineage: above.chain([self.session.clone()]).collect(),
            label: fields
                .name("label")?
                .or(fields.name("taskName")?)
                .map(Into::into),
            mode: mode(&mut fields)?,
            streams: matches!(brief.backend, Backend::ClaudeCli(_)),
            timeout: (timeout > 0.0).then(|| (timeout.ceil() as Millis).min(MAX_TIMEOUT)),
            limits: self
                .job
                .as_ref()
                .map_or(settings.limits(), |parent| parent.limits),
            ..Job::default()
        };
        // Every child starts light: with its task, and no workspace files or history.
        fields.flag("lightContext")?;
        for (name, honoured) in [
            ("runtime", json!("subagent")),
            ("mode", json!("run")),
            ("cleanup", json!("keep")),
            ("context", json!("isolated")),
            ("sandbox", json!("inherit")),
            ("thread", json!(false)),
            ("visible", json!(false)),
        ] {
            fields.only(name, honoured)?;
        }
        fields.finish()?;

        let note = match job.mode {
            Mode::Collect { .. } => "Read its result with agents_wait.",
            Mode::Announce => {
                "Its result will come to your inbox; wait for it with sessions_yield."
            }
            Mode::Quiet => "Nobody will be told of its result.",
        };
        let reply = json!({
            "status": "accepted",
            "runId": job.id,
            "childSessionKey": job.session(),
            "mode": "run",
            "note": note,
        });
        let engine = self.engine;
        let forgotten = engine.change(&self.root, Need::default(), |swarm| {
            (job.number, job.created_at) = (store::counters(&engine.db)?.run + 1, swarm.now);
            store::put_brief(&engine.db, job.number, &brief)?;
            let siblings = store::unfinished_children(&engine.db, swarm, &job)?;
            swarm
                .spawn(job, self.token(), siblings)
                .map_err(Forbidden)?;
            store::prune(
                &engine.db,
                swarm.now - Millis::from(settings.keep_days.get()) * DAY,
            )
        })?;
        for job in forgotten {
            (1..=job.starts).for_each(|start| turn_file::remove(&engine.dir, &job.token_of(start)));
        }
        Ok(reply.into())
    }

    fn brief(&self, fields: &mut Fields) -> Result<Brief> {
        let task = fields
            .text("task")?
            .context("task is required, and must not be blank")?;
        let backend = self.backend(fields.name("agentId")?)?;
        let model = fields.name("model")?;
        ensure!(
            model.as_ref().is_none_or(|model| !model.starts_with('-')),
            "model must not start with a dash"
        );
        let model = match &backend {
            Backend::ClaudeCli(claude) => model.or(claude.model.clone()),
            Backend::Command(command) => {
                ensure!(
                    model.is_none() || command.takes_model,
                    "model cannot be honoured by a command; leave it out, or name the command in the config with takes_model = true"
                );
                model
            }
        };
        let directory = match fields.text("cwd")? {
            Some(cwd) => {
                let directory = self.client.directory.join(cwd).canonicalize().ok();
                directory
                    .filter(|it| it.is_dir())
                    .context("cwd is not a directory")?
            }
            None => self.client.directory.clone(),
        };
        Ok(Brief {
            task,
            backend,
            model,
            directory,
            config: self.client.config.clone(),
        })
    }

    /// The one named, or else the client's command, the calling run's own, or the config's.
    fn backend(&self, name: Option<String>) -> Result<Backend> {
        let client = self.client;
        let mut backend = match (name, &self.job) {
            (Some(name), _) => client.settings.named(&name).context("agentId")?,
            _ if !client.command.is_empty() => Backend::Command(CommandSettings {
                command: client.command.clone(),
                takes_model: false,
            }),
            (None, Some(parent)) => store::brief(&self.engine.db, parent)?.backend,
            (None, None) => client
                .settings
                .named(&client.settings.backend)
                .context("engine.backend")?,
        };
        // A path means the same program in whatever directory the run, or a child of it, works.
        let program = match &mut backend {
            Backend::ClaudeCli(claude) => Some(&mut claude.program),
            Backend::Command(command) => command.command.first_mut(),
        };
        if let Some(program) = program.filter(|program| program.contains('/')) {
            let path = client
                .directory
                .join(crate::support::home::expand(program.as_ref()));
            *program = path
                .to_str()
                .context("the program's path is not UTF-8")?
                .into();
        }
        Ok(backend)
    }
}

fn mode(fields: &mut Fields) -> Result<Mode> {
    let group = fields.name("groupId")?.map(Into::into);
    let schema = fields.take::<Value>("outputSchema", "a JSON Schema")?;
    let announces = fields.flag("expectsCompletionMessage")?;
    if fields.flag("collect")? != Some(true) {
        ensure!(group.is_none(), "groupId needs collect: true");
        ensure!(schema.is_none(), "outputSchema needs collect: true");
        return Ok(if announces == Some(false) {
            Mode::Quiet
        } else {
            Mode::Announce
        });
    }
    ensure!(
        announces != Some(true),
        "expectsCompletionMessage cannot be true for a collector, whose result is read with agents_wait"
    );
    if let Some(schema) = &schema {
        ensure!(
            schema.is_object(),
            "outputSchema must be a JSON Schema object"
        );
        ensure!(
            schema.to_string().len() <= MAX_SCHEMA_BYTES && is_shallow(schema),
            "outputSchema is over the limit of {} KiB or {MAX_DEPTH} levels",
            MAX_SCHEMA_BYTES >> 10
        );
        admission::compile(schema).map_err(|why| anyhow!(why))?;
    }
    Ok(Mode::Collect { group, schema })
}
