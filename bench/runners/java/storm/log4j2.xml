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
    <Root level="info"><AppenderRef ref="stderr"/></Root>
  </Loggers>
</Configuration>
