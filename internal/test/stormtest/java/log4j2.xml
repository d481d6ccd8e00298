<?xml version="1.0" encoding="UTF-8"?>
<Configuration>
  <Appenders>
    <Console name="stderr" target="SYSTEM_ERR">
      <PatternLayout pattern="%d{HH:mm:ss.SSS} %p %c{1} %m%n%ex{3}%n" charset="UTF-8"/>
    </Console>
  </Appenders>
  <Loggers>
    <Logger name="org" level="error"/>
    <Logger name="com" level="error"/>
    <!-- What subprocesses log. Their stderr goes to a logger named for the component. -->
    <Logger name="org.apache.storm.task.ShellBolt" level="info"/>
    <Logger name="org.apache.storm.spout.ShellSpout" level="info"/>
    <Root level="info"><AppenderRef ref="stderr"/></Root>
  </Loggers>
</Configuration>
